package secrets

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// MaxFileBytes is the size of the largest file that is scanned.
const MaxFileBytes = 16 << 20

// Scan is one look through a push's commits. It is for one goroutine.
type Scan struct {
	Findings       []policy.SecretFinding
	Unscanned      []policy.Unscanned
	UnscannedCount int

	scanner *Scanner
	finders *finders
	graph   *history.Graph
	mode    policy.SecretMode
	exempt  policy.PathSet
	scanned scannedFiles
	// reported are the values of Findings, so that a secret is named once for each place.
	reported map[placedValue]bool
	refusing int // how many of Findings
}

type placedValue struct {
	policy.SecretFinding // with no line
	value                string
}

// Begin starts a scan of commits in the graph. Call [Scan.Add] within [Scanner.Limit].
func (s *Scanner) Begin(ctx context.Context, graph *history.Graph, rules config.Policy) (*Scan, error) {
	finders, err := s.findersFor(ctx)
	if err != nil {
		return nil, err
	}
	return &Scan{
		scanner:  s,
		finders:  finders,
		graph:    graph,
		mode:     rules.Secrets,
		exempt:   policy.NewPathSet(rules.SecretExemptPaths),
		scanned:  scannedFiles{byPath: map[string]scannedFile{}},
		reported: map[placedValue]bool{},
	}, nil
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
	if err := s.scanMessage(ctx, commit); err != nil {
		return err
	}
	if err := s.scanNames(ctx, commit); err != nil {
		return err
	}
	moved := map[oid.ID]bool{} // content that the commit takes from one path to another
	for _, change := range commit.Changes {
		if !s.exempt.Has(change.Path) {
			moved[change.OldBlob] = true
		}
	}
	type namedBlob struct {
		blob oid.ID
		name string
	}
	added := map[namedBlob]bool{} // a file that is added in many directories is scanned in the first
	for _, change := range commit.Changes {
		if change.Blob.IsZero() || moved[change.Blob] {
			continue
		}
		if change.OldBlob.IsZero() && !s.exempt.Has(change.Path) {
			file := namedBlob{change.Blob, path.Base(change.Path)}
			if added[file] {
				continue
			}
			added[file] = true
		}
		if err := s.scanFile(ctx, commit, change); err != nil {
			return err
		}
	}
	return nil
}

// locate says where a match is, and whether it is new there.
type locate func(match) (finding policy.SecretFinding, isNew bool, err error)

// find adds the new secrets in the readings of one text to the findings.
func (s *Scan) find(ctx context.Context, filePath string, texts []reading, locate locate) error {
	f := s.finders.forMode(s.mode)
	if filePath != "" && s.exempt.Has(filePath) {
		f = s.finders.own
	}
	for _, text := range texts {
		if s.refusing == api.MaxListed {
			return nil
		}
		err := f.find(ctx, path.Base(filePath), text, func(m match) (more bool, err error) {
			err = s.report(m, locate)
			return s.refusing < api.MaxListed, err
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *Scan) report(m match, locate locate) error {
	observed := s.mode == policy.ObserveSecrets && !m.isOwn
	if observed && len(s.Findings) >= api.MaxListed {
		return nil // the scan goes on, for the door's own
	}
	finding, isNew, err := locate(m)
	if err != nil || !isNew {
		return err
	}
	key := placedValue{finding, m.values[0]}
	key.Line = 0
	if s.reported[key] {
		return nil
	}
	s.reported[key] = true
	finding.Rule = m.rule
	finding.Observed = observed
	s.Findings = append(s.Findings, finding)
	if !observed {
		s.refusing++
	}
	return nil
}

func (s *Scan) scanMessage(ctx context.Context, commit Commit) error {
	raw, err := s.graph.Raw(commit.ID)
	if err != nil {
		return err
	}
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	linesAbove := bytes.Count(headers, []byte("\n")) + 2
	var original *earlierText
	return s.find(ctx, "", []reading{readingOf(raw)}, func(m match) (policy.SecretFinding, bool, error) {
		finding := policy.SecretFinding{Commit: commit.ID, Place: policy.InMessage, Line: m.line - linesAbove}
		if m.start < len(headers) {
			finding.Place = policy.InHeader
			finding.Line = m.line
		}
		if commit.Original.IsZero() {
			return finding, true, nil
		}
		if original == nil {
			text, err := s.graph.Raw(commit.Original)
			if err != nil {
				return finding, false, err
			}
			original = newEarlierText(text)
		}
		return finding, !original.holdsAll(m.values), nil
	})
}

// scanNames scans the paths that the commit adds, as one text with a line for each.
func (s *Scan) scanNames(ctx context.Context, commit Commit) error {
	var paths []string
	var text []byte
	for _, change := range commit.Changes {
		if change.OldBlob.IsZero() && (!change.Blob.IsZero() || change.IsLink) {
			paths = append(paths, change.Path)
			text = append(text, separateNames(strings.ReplaceAll(change.Path, "\n", " "))+"\n"...)
		}
	}
	return s.find(ctx, "", []reading{readingOf(text)}, func(m match) (policy.SecretFinding, bool, error) {
		name := paths[m.line-1]
		finding := policy.SecretFinding{Commit: commit.ID, Place: policy.InFileName, Path: s.scanner.ShowPath(ctx, name)}
		return finding, m.isOwn || !s.exempt.Has(name), nil
	})
}

func (s *Scan) scanFile(ctx context.Context, commit Commit, change history.FileChange) error {
	size, err := s.graph.Size(change.Blob)
	if err != nil {
		return err
	}
	if size > MaxFileBytes {
		s.skip(ctx, commit.ID, change.Path, policy.TooLarge)
		return nil
	}
	if size > largeFileBytes {
		release, err := s.scanner.largeFiles.hold(ctx, size)
		if err != nil {
			return err
		}
		defer release()
	}
	content, err := s.graph.Blob(change.Blob)
	if err != nil {
		return err
	}
	texts, isBinary := readings(content)
	if isBinary {
		s.skip(ctx, commit.ID, change.Path, policy.Binary)
	} else if isLFSPointer(content) {
		s.skip(ctx, commit.ID, change.Path, policy.InLFS)
	}
	if len(texts) == 1 {
		texts[0].parts = s.scanned.replace(change.Path, change.OldBlob, scannedFile{change.Blob, content})
	}
	versions := &earlierVersions{scan: s, commit: commit, path: change.Path}
	return s.find(ctx, change.Path, texts, func(m match) (policy.SecretFinding, bool, error) {
		isOld, err := versions.hold(ctx, m.values)
		if err != nil || isOld {
			return policy.SecretFinding{}, false, err
		}
		shown := s.scanner.ShowPath(ctx, change.Path)
		return policy.SecretFinding{Commit: commit.ID, Place: policy.InFile, Path: shown, Line: m.line}, true, nil
	})
}

func (s *Scan) skip(ctx context.Context, commit oid.ID, path string, reason policy.SkipReason) {
	s.UnscannedCount++
	if len(s.Unscanned) < api.MaxListed {
		s.Unscanned = append(s.Unscanned,
			policy.Unscanned{Commit: commit, Path: s.scanner.ShowPath(ctx, path), Reason: reason})
	}
}

// ShowPath returns a path as a record or a refusal may have it: with no secret, cut short, and escaped.
func (s *Scanner) ShowPath(ctx context.Context, path string) string {
	return policy.Escape(fmt.Sprintf("%.300s", s.Redact(ctx, path)))
}

// earlierVersions are what a file may have been before: the same path in an earlier
// commit or, after a rename, any file that the commit changes or deletes. They are
// read only when there is a match to explain, and one at a time.
type earlierVersions struct {
	scan   *Scan
	commit Commit
	path   string

	blobs  []oid.ID     // nil until the first match
	latest *earlierText // the one that held the latest value
}

func (v *earlierVersions) hold(ctx context.Context, values []string) (bool, error) {
	if v.latest != nil && v.latest.holdsAll(values) {
		return true, nil
	}
	if v.blobs == nil {
		if err := v.list(ctx); err != nil {
			return false, err
		}
	}
	graph := v.scan.graph
	for _, blob := range v.blobs {
		size, err := graph.Size(blob)
		if err != nil {
			return false, err
		}
		if size == 0 || size > MaxFileBytes {
			continue
		}
		content, err := graph.Blob(blob)
		if err != nil {
			return false, err
		}
		if text := newEarlierText(content); text.holdsAll(values) {
			v.latest = text
			return true, nil
		}
		if err := ctx.Err(); err != nil {
			return false, err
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
