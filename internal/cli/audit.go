package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

func auditCommand(getenv func(string) string) *cobra.Command {
	return group("audit", "Find out who pushed what, as whom",
		auditList(getenv), auditShow(getenv), auditTail(getenv), auditExport(getenv), auditVerify(), auditPrune())
}

func auditFilters(cmd *cobra.Command, more ...filterFlag) url.Values {
	query := queryFlags(cmd, append(more, repoFilter, requesterFilter,
		filterFlag{"run", "only this `run`, without its children"},
		filterFlag{"verdict", "only this `verdict`: accepted, recorded, observed or refused"},
		filterFlag{"kind", "only this `kind`: " + strings.Join(texts(api.Kinds()), ", ")},
		filterFlag{"commit", "only records of this commit, old or rewritten: 7 or more digits of its `id`"},
		filterFlag{"email", "only records of this foreign `address`"},
		filterFlag{"branch", "only records of this `branch`"},
		filterFlag{"code", "only records with this `code` or such a finding, as in secret or foreign-author"},
		filterFlag{"person", "only records in which this `principal` asked, steered or approved"},
		filterFlag{"key", "only records of calls with the API key of this `name`"},
		filterFlag{"request", "only records of the request with this `id`"},
		filterFlag{"until", "only up to this `time`; a day is included"},
		filterFlag{"since", "only from this `time` on: 2026-01-31, 2026-01-31T09:00:00Z, 12h or 7d"})...)
	choices(cmd, "verdict", policy.Accepted, policy.Recorded, policy.Observed, policy.Refused)
	choices(cmd, "kind", api.Kinds()...)
	return query
}

func auditList(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List audit records, newest first",
		Args:  arguments(),
		Example: `  gitdoor audit list --verdict refused --since 7d
  gitdoor audit list --commit 3f2a91c
  gitdoor audit list --key bot
  gitdoor audit list --email raj@example.com --json`,
	}
	client := connectFlags(cmd, getenv, config.AuditRead)
	query := auditFilters(cmd, limitFilter, cursorFilter,
		filterFlag{"after", "only records after this `seq`, and the oldest first"})
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseAuditFilter(query)
		if err != nil {
			return err
		}
		page, err := client.Audit(cmd.Context(), filter)
		if err != nil {
			return err
		}
		defer noteNextPage(cmd, page.NextCursor)
		if !wantsJSON(cmd) {
			defer noteEach(cmd, page.Notices)
		}
		return show(cmd, page, recordsTable)
	}
	return cmd
}

func noteEach(cmd *cobra.Command, notices []string) {
	for _, notice := range notices {
		note(cmd, "%s", notice)
	}
}

func recordsTable(page api.AuditPage) (t table) {
	t.row("SEQ", "TIME", "KIND", "REQUESTER", "REPO", "BRANCH", "RESULT", "DETAIL")
	for _, record := range page.Records {
		t.row(recordRow(record)...)
	}
	return t
}

func recordRow(r api.Record) []string {
	result := cmp.Or(string(r.Verdict), r.Action)
	if r.Outcome != api.Applied && r.Outcome != api.NotForwarded {
		result = joinWords(result, string(r.Outcome))
	}
	return []string{
		fmt.Sprint(r.Seq), timeText(r.Time), string(r.Kind), string(r.Requester),
		string(r.Repo), string(r.Branch), result, detail(r),
	}
}

// detail is what a reviewer most wants to know of a record, in a few words.
func detail(r api.Record) string {
	var what string
	switch {
	case len(r.Findings) > 0:
		what = r.Findings[0].String()
		if r.Findings[0].Key != "" {
			what = string(r.Findings[0].Key) + ": " + what
		}
		if len(r.Findings) > 1 {
			what += fmt.Sprintf(" and %d more", len(r.Findings)-1)
		}
	case r.Grants != nil:
		what = joinWords(string(r.Run), strings.Join(audit.GrantTexts(r.Grants), ", "))
	case r.Freeze != nil:
		what = audit.FreezeText(r.Freeze) + ": " + r.Freeze.Reason
	case len(r.Config.Changes) > 0:
		what = strings.Join(audit.ConfigTexts(r.Config), "; ")
	case r.Kind == api.KindExport:
		what = fmt.Sprintf("%s by %s", r.Reason, r.Key)
	case r.Binding != nil:
		what = bindingText(*r.Binding)
	case len(r.Refs) > 0 && r.Verdict == policy.Refused:
		what = string(r.Refs[0].Ref)
	case len(r.Refs) > 0:
		what = r.Refs[0].New.Short()
	default:
		what = cmp.Or(r.PullRequest, string(r.Sender), r.LFSObject, string(r.Run), r.Reason)
	}
	if r.Content.HasSecrets() && r.Code != policy.SecretFound {
		what += " (holds a secret)"
	}
	return joinWords(string(r.Code), what)
}

func bindingText(b api.Binding) string {
	return joinWords(fmt.Sprintf("%s is %s (%d)", b.Principal, b.Login, b.ID), strings.Join(texts(b.Aliases), " "))
}

func auditShow(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show SEQ",
		Short:   "Show one audit record in full",
		Args:    arguments("SEQ"),
		Example: "  gitdoor audit show 42",
	}
	client := connectFlags(cmd, getenv, config.AuditRead)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		seq, err := strconv.ParseUint(args[0], 10, 62)
		if err != nil {
			return fmt.Errorf("%.60q is not a record's number; "+
				"gitdoor audit list finds records by --commit, --email or --run", args[0])
		}
		record, err := client.Record(cmd.Context(), api.Seq(seq))
		if err != nil {
			return err
		}
		return show(cmd, record, recordTable)
	}
	return cmd
}

func recordTable(r api.Record) (t table) {
	t.field("seq", fmt.Sprint(r.Seq))
	t.field("time", timeText(r.Time))
	t.field("kind", joinWords(string(r.Kind), r.Action))
	t.field("key", string(r.Key))
	t.field("subject", string(r.Subject))
	t.field("request", string(r.RequestID))
	t.field("client", r.Client)
	t.field("forwarded for", r.ForwardedFor)
	t.field("run", string(r.Run))
	t.field("requester", string(r.Requester))
	t.field("steerers", formatEach(r.Steerers, personText)...)
	t.field("sender", joinWords(string(r.Sender), r.SenderName))
	t.field("repo", string(r.Repo))
	t.field("branch", string(r.Branch))
	t.field("verdict", joinWords(string(r.Verdict), string(r.Code)))
	t.field("reason", r.Reason)
	t.field("outcome", string(r.Outcome), r.OutcomeReason)
	t.field("refs", formatEach(r.Refs, func(u policy.Update) string {
		return fmt.Sprintf("%s %s -> %s", u.Ref, u.Old.Short(), u.New.Short())
	})...)
	t.field("commits", formatEach(r.Commits, oid.ID.String)...)
	t.field("author", pairText(r.Author))
	t.field("committer", pairText(r.Committer))
	t.field("other authors", formatEach(r.OtherAuthors, audit.AuthoredText)...)
	t.field("foreign", formatEach(r.Findings, func(f policy.Finding) string {
		return f.Commit.Short() + " " + audit.FindingText(f)
	})...)
	t.field("carried", formatEach(r.Carried, func(c policy.Carried) string {
		return fmt.Sprintf("%s from %s, same patch: %t", c.Commit.Short(), c.Original.Short(), !c.PatchDiffers)
	})...)
	t.field("dropped", formatEach(r.Dropped, audit.AuthoredText)...)
	t.field("rewritten", formatEach(r.Rewritten, func(m api.Move) string {
		return fmt.Sprintf("%s -> %s", m.Old, m.New)
	})...)
	t.field("content", audit.ContentTexts(r.Content)...)
	t.field("granted", audit.GrantTexts(r.Grants)...)
	if r.Bytes > 0 {
		t.field("size", humanize.IBytes(uint64(r.Bytes)))
	}
	if r.Binding != nil {
		t.field("binding", bindingText(*r.Binding))
	}
	t.field("pull request", r.PullRequest)
	t.field("edits", texts(r.Edits)...)
	t.field("LFS object", r.LFSObject)
	t.field("freeze", audit.FreezeText(r.Freeze))
	t.field("config", audit.ConfigTexts(r.Config)...)
	t.field("expires", timeText(r.ExpiresAt))
	if r.Created != nil {
		t.row("created as", "this run:")
		for _, row := range runTable(*r.Created) {
			t.row("  "+row[0], row[1])
		}
	}
	return t
}

func auditExport(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Write every matching record as JSON Lines or CSV, newest first",
		Args:    arguments(),
		Example: "  gitdoor audit export > audit.jsonl\n  gitdoor audit export --format csv --since 30d > audit.csv",
	}
	client := connectFlags(cmd, getenv, config.AuditRead)
	query := auditFilters(cmd)
	formats := map[string]func(io.Writer) audit.Writer{"jsonl": audit.NewJSONL, "csv": audit.NewCSV}
	format := cmd.Flags().String("format", "jsonl", "the `format`: jsonl or csv")
	choices(cmd, "format", "jsonl", "csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseAuditFilter(query)
		if err != nil {
			return err
		}
		newWriter, known := formats[*format]
		if !known {
			return fmt.Errorf("%.40q is not a format: write jsonl or csv", *format)
		}
		notices, err := noticesOf(cmd.Context(), client.Client, filter)
		if err != nil {
			return err
		}
		defer noteEach(cmd, notices)
		filter.Limit = search.MaxLimit
		filter.Export = true
		return export(cmd, client.AllAudit(cmd.Context(), filter), newWriter(cmd.OutOrStdout()))
	}
	return cmd
}

// export writes records that come newest first.
func export(cmd *cobra.Command, records iter.Seq2[api.Record, error], out audit.Writer) error {
	report, finish := progress(cmd, "exporting")
	defer finish()
	onScreen := isTerminal(cmd.OutOrStdout())
	var newest api.Seq // zero until a record is written
	fail := func(err error) error {
		if newest == 0 {
			return err
		}
		return errors.Join(fmt.Errorf("the export is incomplete: %w", err), out.Flush())
	}
	for record, err := range records {
		if err != nil {
			return fail(err)
		}
		if err := out.Write(record); err != nil {
			return fail(err)
		}
		newest = max(newest, record.Seq)
		if !onScreen {
			report(int64(newest-record.Seq), int64(newest))
		}
	}
	return out.Flush()
}

// noticesOf returns what the door says that a list of these records may lack.
func noticesOf(ctx context.Context, client *sandboxclient.Client, filter api.AuditFilter) ([]string, error) {
	filter.Limit = 1
	first, err := client.Audit(ctx, filter)
	return first.Notices, err
}
