package push

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

const unsignedHint = "to go on unsigned, run the command as `git -c commit.gpgsign=false ...`; " +
	"the push judges that commit, and the pull request call signs it"

var errNeedsHistory = api.Errorf(http.StatusConflict, api.NeedsHistory,
	"this commit cannot be judged without its history; send it in a pack, with its id as tip")

// signRequest is one request for a signature. A signature stays valid outside the
// door, so it is given only for a commit that passes, and only once it is audited.
type signRequest struct {
	pipeline  *Pipeline
	run       *store.Run
	payload   []byte
	judgement *policy.Judgement // of the payload alone
}

// Sign signs a commit that passes the run's rule by itself, as the run's own commits do.
func (pipeline *Pipeline) Sign(ctx context.Context, run *store.Run, body io.Reader) (api.Signature, error) {
	if run.Access != api.Write {
		return api.Signature{}, errNeedsHistory // the second request names a run that shares the token
	}
	s := &signRequest{pipeline: pipeline, run: run}
	return s.answer(ctx, func() error { return s.judgeAlone(ctx, body) })
}

// SignTip signs the tip of a pack, if that commit would pass in a push. That is how a copy of
// someone's commit is signed: only its patch and its history show that it is faithful.
func (pipeline *Pipeline) SignTip(ctx context.Context, draft Draft) (api.Signature, error) {
	s := &signRequest{pipeline: pipeline, run: draft.Run}
	return s.answer(ctx, func() error { return pipeline.withDraft(ctx, draft, tipAlone, s.judgeInHistory) })
}

// tipAlone is the span of a signature. A rebase signs each commit before it has picked the later
// ones, and after the earlier ones have been judged.
func tipAlone(ctx context.Context, c *judge.Case, update policy.Update) (*policy.Judgement, error) {
	return c.JudgeCommit(ctx, update.New)
}

func (s *signRequest) answer(ctx context.Context, judgePayload func() error) (api.Signature, error) {
	sign := s.pipeline.Signer.For(s.run.Run)
	if sign == nil {
		return api.Signature{}, s.refuse(ctx, notSignable("the door does not sign this run's commits",
			"run `git config commit.gpgsign false`"))
	}
	if err := judgePayload(); err != nil {
		return api.Signature{}, s.refuse(ctx, err)
	}
	// What record mode would let through does not pass. What is only observed is no finding here.
	verdict, why := s.judgement.Decide(policy.Modes{})
	if verdict == policy.Refused {
		why.Hints = []string{"make the commit without that name", unsignedHint}
		if why.Code == policy.OthersCommit { // no branch has the commit yet, so fix could not repair it
			why.Hints = append([]string{unsignedHint}, policy.Or(s.judgement.GrantHints())...)
		}
		return api.Signature{}, s.refuse(ctx, why)
	}
	armored, err := sign(s.payload)
	if err != nil {
		return api.Signature{}, err
	}
	signed := oid.Sum(plumbing.CommitObject, policy.AttachSignature(s.payload, armored))
	record := s.record(verdict)
	record.Commits = []oid.ID{signed}
	if err := s.pipeline.Store.AppendGiven(ctx, s.run, record); err != nil {
		return api.Signature{}, err
	}
	s.pipeline.Signer.Signed.Inc()
	return api.Signature{Armored: armored, Commit: signed}, nil
}

func notSignable(reason, hint string) *policy.Refusal {
	return &policy.Refusal{Code: api.NotSignable, Reason: reason, Hints: []string{hint}}
}

func (s *signRequest) judgeAlone(ctx context.Context, body io.Reader) (err error) {
	maxBytes := s.pipeline.Config.For(ctx).Limits.MaxCommitBytes
	s.payload, err = io.ReadAll(io.LimitReader(body, maxBytes+1))
	if err != nil {
		return err
	}
	if int64(len(s.payload)) > maxBytes {
		return &packfile.LimitError{Limit: "max_commit_bytes", Max: maxBytes}
	}
	rules, err := s.pipeline.Repos.Policy(ctx, s.run.Repository())
	if err != nil {
		return err
	}
	rule := judge.NewRule(s.run, rules)
	commit, err := rule.ParseCommit(oid.Sum(plumbing.CommitObject, s.payload), s.payload)
	if err != nil {
		return notSignable("the door signs only commits, and never a tag", "make it unsigned, as with `git tag --no-sign`")
	}
	if err := s.checkSignable(commit); err != nil {
		return err
	}
	if rule.NamesOthers(commit) {
		return errNeedsHistory
	}
	s.judgement = rule.Judge(policy.HistoryOf(commit))
	return nil
}

// judgeInHistory leaves out checkContent, which the commit meets when it is pushed.
func (s *signRequest) judgeInHistory(ctx context.Context, p *Push) (err error) {
	if err := p.judge(ctx); err != nil {
		return err
	}
	tip := p.Update.New
	s.payload, err = p.Case.Graph.Raw(tip)
	if err != nil {
		return err
	}
	own := p.Judgement.Own()
	i := slices.IndexFunc(own, func(commit *policy.Commit) bool { return commit.ID == tip })
	if i < 0 {
		return notSignable("this commit is upstream already, and is not the run's to sign", unsignedHint)
	}
	s.judgement = p.Judgement.About(own[i])
	return s.checkSignable(own[i])
}

func (s *signRequest) checkSignable(commit *policy.Commit) error {
	if policy.HasSignature(s.payload) {
		return notSignable("this commit has a signature already", "make the commit with stock git")
	}
	// This holds in every mode, since the signature says that the machine user committed it.
	if commit.Committer != s.run.Committer {
		return &policy.Refusal{
			Code:   policy.ForeignCommitter,
			Reason: `the door signs only what has the committer "` + s.run.Committer.String() + `"`,
			Hints:  []string{"leave GIT_COMMITTER_NAME and GIT_COMMITTER_EMAIL as the run's env has them", unsignedHint},
		}
	}
	return nil
}

func (s *signRequest) record(verdict policy.Verdict) api.Record {
	record := s.run.Record(api.KindSign)
	record.Verdict = verdict
	if s.judgement != nil {
		Describe(&record, s.run, s.judgement)
		record.Findings = slices.Concat(s.judgement.Findings, s.judgement.Observed)
	}
	return record
}

// refuse audits a refusal, and returns it. It passes on an error that the client answers with another request.
func (s *signRequest) refuse(ctx context.Context, cause error) error {
	refusal := explain.Refusal(cause)
	if refusal == nil || refusal.Code == policy.MissingObject || refusal.Code == policy.Unavailable {
		return cause
	}
	refusal.Reason = s.pipeline.Secrets.Redact(ctx, refusal.Reason)
	record := s.record(policy.Refused)
	record.Code = refusal.Code
	record.Reason = refusal.Reason
	s.pipeline.Signer.Refused.Inc()
	return errors.Join(refusal, s.pipeline.Store.AppendRefusal(ctx, s.run, record))
}
