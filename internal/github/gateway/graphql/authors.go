package graphql

import (
	"encoding/json"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/policy"
)

// The door adds these selections to learn who wrote each object's text.
const (
	guardBy    = guardPrefix + "By"
	guardAt    = guardPrefix + "At"
	guardFork  = guardPrefix + "Fork"
	guardOwner = guardPrefix + "Owner"
	guardUser  = guardPrefix + "User"
	guardName  = guardPrefix + "Login"

	askBy = guardBy + ":author{__typename login ...on User{databaseId}...on Bot{databaseId}}" + guardAt + ":url"
)

var authorGuards = map[string]string{
	"Issue":                    askBy,
	"IssueComment":             askBy,
	"PullRequestReview":        askBy,
	"PullRequestReviewComment": askBy,
	"PullRequest": askBy + " " + guardFork + ":isCrossRepository " +
		guardOwner + ":headRepositoryOwner{login ...on User{databaseId}}",
	"User": guardUser + ":databaseId " + guardName + ":login",
}

// Text is somebody's words in an answer: the string under one key of an object.
type Text struct {
	Author   policy.TextAuthor
	Item     string // the URL of what they wrote
	In       map[string]any
	Key      string
	IsName   bool
	IsBranch bool
}

// Claim is an answer's word that the viewer, who is the bot of all runs, wrote something.
type Claim struct {
	Item string
	In   map[string]any
	Key  string
}

// written is who wrote an object, and where it is.
type written struct {
	author    policy.TextAuthor
	item      string
	isNobodys bool // for the commits of a branch of the repository's own
}

func accountOf(id, login any) policy.Account {
	number, _ := id.(json.Number)
	parsed, _ := number.Int64() // an account with no id is nobody's
	name, _ := login.(string)
	return policy.Account{ID: policy.UserID(parsed), Login: name}
}

func writtenOf(object map[string]any) written {
	by, _ := object[guardBy].(map[string]any)
	found := written{author: policy.TextAuthor{Account: accountOf(by["databaseId"], by["login"])}}
	found.item, _ = object[guardAt].(string)
	if by["__typename"] == "Bot" {
		found.author.IsBot = true
		found.author.Login = conventions.BotLogin(found.author.Login)
	}
	return found
}

// noteTexts lists an object's texts, and takes out what told of their author. It returns
// whose the commits of the nearest pull request are.
func (f *filter) noteTexts(object map[string]any, s *shape, pull written) written {
	own := writtenOf(object)
	isFork, isPull := object[guardFork]
	if isPull {
		owner, _ := object[guardOwner].(map[string]any)
		pull = written{item: own.item, isNobodys: isFork == false}
		pull.author.Account = accountOf(owner["databaseId"], owner["login"])
	}
	for key, fields := range s.scalars {
		for _, field := range fields {
			text := Text{Author: own.author, Item: own.item, In: object, Key: key}
			switch served[field].Whose {
			case authors:
			case forkOwners:
				if pull.isNobodys {
					continue
				}
				text.Author, text.Item = pull.author, pull.item
				text.IsName = field.Type == "GitActor"
				text.IsBranch = field.Type == "PullRequest"
			case accounts:
				text.Author = policy.TextAuthor{Account: accountOf(object[guardUser], object[guardName])}
				text.IsName = true
			default:
				if field.Name == "viewerDidAuthor" && !isPull && object[key] == true {
					f.found.Claims = append(f.found.Claims, Claim{own.item, object, key})
				}
				continue
			}
			f.found.Texts = append(f.found.Texts, text)
		}
	}
	for _, guard := range []string{guardBy, guardAt, guardFork, guardOwner, guardUser, guardName} {
		delete(object, guard)
	}
	return pull
}
