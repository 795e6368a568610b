package secrets

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Scan is one look through a push's commits. It is for one goroutine.
type Scan struct {
	*findings
	finders *finders
	graph   *history.Graph
	exempt  policy.PathSet
	// held has the secrets in each earlier file or commit that has been read to explain a match.
	held map[oid.ID]map[policy.SecretID]bool
}

// Begin starts a scan of commits in the graph. Call [Scan.Add] within [Scanner.Limit].
func (s *Scanner) Begin(
	ctx context.Context, graph *history.Graph, p Policy, exempt []policy.PathPattern,
) (*Scan, error) {
	finders, err := s.findersFor(ctx)
	if err != nil {
		return nil, err
	}
	return &Scan{
		findings: s.newFindings(p),
		finders:  finders,
		graph:    graph,
		exempt:   policy.NewPathSet(exempt),
		held:     map[oid.ID]map[policy.SecretID]bool{},
	}, nil
}

// Describe puts what has been found in a record's content.
func (s *Scan) Describe(content *api.Content) {
	content.Secrets = s.content.Secrets
	content.AllowedSecrets = s.content.AllowedSecrets
	// A bare password is known for one only by its place, and a file's name may repeat it.
	hide := strings.NewReplacer(s.hidden...).Replace
	content.Paths = lists.Map(content.Paths, hide)
	for _, list := range [][]policy.SecretFinding{content.Secrets, content.AllowedSecrets} {
		for i := range list {
			list[i].Path = hide(list[i].Path)
		}
	}
	content.Unscanned = s.content.Unscanned
	content.UnscannedCount = s.content.UnscannedCount
}

// Commit is a commit to be scanned.
type Commit struct {
	ID      oid.ID
	Changes []history.FileChange
	// Original is the commit that it copies, or zero.
	Original oid.ID
	// Earlier are its parents, and commits that GitHub has already. What a file
	// holds in one of those is no finding in the same file of this one.
	Earlier []oid.ID
}

// Add scans a commit's headers and message, and the names and content of the files that it changes.
func (s *Scan) Add(ctx context.Context, commit Commit) error {
	if len(s.refusing) == api.MaxListed {
		return nil
	}
	return unlessEnough(s.scanCommit(ctx, commit))
}

func (s *Scan) scanCommit(ctx context.Context, commit Commit) error {
	if err := s.scanMessage(ctx, commit); err != nil {
		return err
	}
	if err := s.scanNames(ctx, commit); err != nil {
		return err
	}
	// Content that the commit takes from one path to another is not new.
	// A file that it adds in many directories is scanned in the first.
	known := map[oid.ID]bool{}
	for _, change := range commit.Changes {
		if !s.exempt.Has(change.Path) {
			known[change.OldBlob] = true
		}
	}
	for _, change := range commit.Changes {
		if change.Blob.IsZero() || known[change.Blob] {
			continue
		}
		if change.OldBlob.IsZero() && !s.exempt.Has(change.Path) {
			known[change.Blob] = true
		}
		if err := s.scanFile(ctx, commit, change); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scan) newStream(ctx context.Context, found func(match) error) *stream {
	return &stream{ctx: ctx, finder: s.finders.forMode(s.policy.Mode), found: found}
}

func (s *Scan) scanMessage(ctx context.Context, commit Commit) error {
	raw, err := s.graph.Raw(commit.ID)
	if err != nil {
		return err
	}
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	linesAbove := bytes.Count(headers, []byte("\n")) + 2
	return s.newStream(ctx, func(m match) error {
		finding := policy.SecretFinding{Commit: commit.ID, Place: policy.InHeader, Line: m.line}
		if m.at >= len(headers) {
			finding.Place = policy.InMessage
			finding.Line -= linesAbove
		}
		return s.addIfNew(ctx, m, finding, s.writeCommit, commit.Original)
	}).scanAll(raw)
}

// scanNames scans the paths that the commit adds, as one text with a line for each.
func (s *Scan) scanNames(ctx context.Context, commit Commit) error {
	var paths []string
	var text []byte
	for _, change := range commit.Changes {
		if change.OldBlob.IsZero() && (!change.Blob.IsZero() || change.IsLink) {
			paths = append(paths, change.Path)
			text = append(text, " "+strings.ReplaceAll(change.Path, "\n", " ")+" \n"...)
		}
	}
	return s.newStream(ctx, func(m match) error {
		name := paths[m.line-1]
		if !m.rule.isOwn && s.exempt.Has(name) {
			return nil
		}
		shown := s.scanner.ShowPath(ctx, name)
		return s.add(m, policy.SecretFinding{Commit: commit.ID, Place: policy.InFileName, Path: shown})
	}).scanAll(text)
}

func (s *Scan) scanFile(ctx context.Context, commit Commit, change history.FileChange) error {
	earlier := sync.OnceValues(func() ([]oid.ID, error) { return s.earlierBlobs(ctx, commit, change.Path) })
	shown := sync.OnceValue(func() string { return s.scanner.ShowPath(ctx, change.Path) })
	file := s.newStream(ctx, func(m match) error {
		blobs, err := earlier()
		if err != nil {
			return err
		}
		finding := policy.SecretFinding{Commit: commit.ID, Place: policy.InFile, Path: shown(), Line: m.line}
		if slices.ContainsFunc(m.pieces, func(piece string) bool { return strings.Contains(change.Path, piece) }) {
			finding.Place = policy.InFileName // to cut it from the file is not enough
			finding.Line = 0
		}
		return s.addIfNew(ctx, m, finding, s.writeBlob, blobs...)
	})
	if s.exempt.Has(change.Path) {
		file.finder = s.finders.own
	}
	size, err := s.graph.Size(change.Blob)
	if err != nil {
		return err
	}
	if size > chunkBytes {
		release, err := s.scanner.largeFiles.hold(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	err = s.writeBlob(file, change.Blob)
	if file.isBinary {
		s.content.UnscannedCount++
	}
	if file.isBinary && len(s.content.Unscanned) < api.MaxListed {
		unscanned := policy.Unscanned{Commit: commit.ID, Path: shown(), Reason: policy.Binary}
		s.content.Unscanned = append(s.content.Unscanned, unscanned)
	}
	return err
}

func (s *Scan) writeBlob(to *stream, id oid.ID) error {
	if err := s.graph.CopyBlob(to.ctx, to, id); err != nil {
		return err
	}
	return to.Close()
}

func (s *Scan) writeCommit(to *stream, id oid.ID) error {
	raw, err := s.graph.Raw(id)
	if err != nil {
		return err
	}
	return to.scanAll(raw)
}

// addIfNew notes a match, unless one of the earlier objects has the same secret. It scans each of those once.
func (s *Scan) addIfNew(
	ctx context.Context, m match, finding policy.SecretFinding, write func(*stream, oid.ID) error, earlier ...oid.ID,
) error {
	for _, id := range earlier {
		if s.held[id] == nil && !id.IsZero() {
			ids := map[policy.SecretID]bool{}
			note := func(old match) error {
				ids[s.scanner.idOf(old)] = true
				return nil
			}
			if err := write(s.newStream(ctx, note), id); err != nil {
				return err
			}
			s.held[id] = ids
		}
		if s.held[id][s.scanner.idOf(m)] {
			return nil
		}
	}
	return s.add(m, finding)
}

// earlierBlobs returns what a file may have been before: the same path in an
// earlier commit or, after a rename, any file that the commit changes or deletes.
func (s *Scan) earlierBlobs(ctx context.Context, commit Commit, path string) (blobs []oid.ID, err error) {
	for _, earlier := range append(slices.Clip(commit.Earlier), commit.Original) {
		blob, err := s.graph.BlobIn(ctx, earlier, path)
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, blob)
	}
	for _, change := range commit.Changes {
		if change.Path != path && !change.OldBlob.IsZero() && !s.exempt.Has(change.Path) {
			blobs = append(blobs, change.OldBlob)
		}
	}
	return blobs, nil
}
