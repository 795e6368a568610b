package secrets

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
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
	scanned scannedFiles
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
		scanned:  scannedFiles{byPath: map[string]scannedFile{}},
		held:     map[oid.ID]map[policy.SecretID]bool{},
	}, nil
}

// Describe puts what has been found in a record's content.
func (s *Scan) Describe(content *api.Content) {
	content.Secrets = s.content.Secrets
	content.AllowedSecrets = s.content.AllowedSecrets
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
	if s.refusing == api.MaxListed {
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
		isOld, err := s.holds(ctx, commit.Original, m, s.writeCommit)
		if err != nil {
			return err
		}
		if isOld {
			return nil
		}
		if m.at < len(headers) {
			return s.add(m, policy.SecretFinding{Commit: commit.ID, Place: policy.InHeader, Line: m.line})
		}
		return s.add(m, policy.SecretFinding{Commit: commit.ID, Place: policy.InMessage, Line: m.line - linesAbove})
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
	earlier := &earlierVersions{scan: s, commit: commit, path: change.Path}
	report := func(m match) error {
		isOld, err := earlier.hold(ctx, m)
		if err != nil {
			return err
		}
		if isOld {
			return nil
		}
		shown := s.scanner.ShowPath(ctx, change.Path)
		return s.add(m, policy.SecretFinding{Commit: commit.ID, Place: policy.InFile, Path: shown, Line: m.line})
	}
	file := s.newStream(ctx, report)
	if s.exempt.Has(change.Path) {
		file.finder = s.finders.own
	}
	size, err := s.graph.Size(change.Blob)
	if err != nil {
		return err
	}
	if size > largeFileBytes {
		release, err := s.scanner.largeFiles.hold(ctx, min(size, maxHeldBytes))
		if err != nil {
			return err
		}
		defer release()
	}
	if size > maxHeldBytes {
		err = s.writeBlob(file, change.Blob)
	} else {
		err = s.scanEdits(file, change)
	}
	if file.isBinary {
		s.noteBinary(ctx, commit.ID, change.Path)
	}
	return err
}

// scanEdits scans a file in memory, or only its edits if the scan has seen the version before.
func (s *Scan) scanEdits(file *stream, change history.FileChange) error {
	content, err := s.graph.Blob(change.Blob)
	if err != nil {
		return err
	}
	if isBinary(content) {
		return file.scanAll(content)
	}
	for _, part := range s.scanned.replace(change.Path, change.OldBlob, scannedFile{change.Blob, content}) {
		edit := *file
		edit.lines = bytes.Count(content[:part.start], []byte("\n"))
		if err := edit.scanAll(part.of(content)); err != nil {
			return err
		}
	}
	return nil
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

func (s *Scan) noteBinary(ctx context.Context, commit oid.ID, path string) {
	s.content.UnscannedCount++
	if len(s.content.Unscanned) < api.MaxListed {
		s.content.Unscanned = append(s.content.Unscanned,
			policy.Unscanned{Commit: commit, Path: s.scanner.ShowPath(ctx, path), Reason: policy.Binary})
	}
}

// holds reports whether an earlier object has the same secret. It scans each object once.
func (s *Scan) holds(ctx context.Context, id oid.ID, m match, write func(*stream, oid.ID) error) (bool, error) {
	if id.IsZero() {
		return false, nil
	}
	if s.held[id] == nil {
		ids := map[policy.SecretID]bool{}
		note := func(old match) error {
			ids[s.scanner.idOf(old)] = true
			return nil
		}
		if err := write(s.newStream(ctx, note), id); err != nil {
			return false, err
		}
		s.held[id] = ids
	}
	return s.held[id][s.scanner.idOf(m)], nil
}

// earlierVersions are what a file may have been before: the same path in an earlier
// commit or, after a rename, any file that the commit changes or deletes. They are
// read only when there is a match to explain, and one at a time.
type earlierVersions struct {
	scan   *Scan
	commit Commit
	path   string
	blobs  []oid.ID // nil until the first match
}

func (v *earlierVersions) hold(ctx context.Context, m match) (bool, error) {
	if v.blobs == nil {
		if err := v.list(ctx); err != nil {
			return false, err
		}
	}
	for _, blob := range v.blobs {
		held, err := v.scan.holds(ctx, blob, m, v.scan.writeBlob)
		if err != nil {
			return false, err
		}
		if held {
			return true, nil
		}
	}
	return false, nil
}

func (v *earlierVersions) list(ctx context.Context) error {
	v.blobs = []oid.ID{}
	for _, commit := range append(slices.Clip(v.commit.Earlier), v.commit.Original) {
		blob, err := v.scan.graph.BlobIn(ctx, commit, v.path)
		if err != nil {
			return err
		}
		if !slices.Contains(v.blobs, blob) {
			v.blobs = append(v.blobs, blob)
		}
	}
	for _, change := range v.commit.Changes {
		if change.Path != v.path && !change.OldBlob.IsZero() && !v.scan.exempt.Has(change.Path) {
			v.blobs = append(v.blobs, change.OldBlob)
		}
	}
	return nil
}
