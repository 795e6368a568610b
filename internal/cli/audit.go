package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func auditCommand(getenv func(string) string) *cobra.Command {
	return group("audit", "Find out who pushed what, as whom",
		auditList(getenv), auditShow(getenv), auditTail(getenv), auditExport(getenv), auditVerify())
}

func auditFilters(cmd *cobra.Command, more ...[2]string) url.Values {
	query := queryFlags(cmd, append(more, repoFilter, requesterFilter,
		[2]string{"run", "only this `run`"},
		[2]string{"verdict", "only this `verdict`: accepted, recorded or refused"},
		[2]string{"kind", "only this `kind`: " + strings.Join(texts(api.Kinds()), ", ")},
		[2]string{"commit", "only records of this commit, old or rewritten: 7 or more digits of its `id`"},
		[2]string{"email", "only records of this foreign `address`"},
		[2]string{"since", "only from this `time` on: 2026-01-31, 2026-01-31T09:00:00Z, 12h or 7d"})...)
	choices(cmd, "verdict", policy.Accepted, policy.Recorded, policy.Refused)
	choices(cmd, "kind", api.Kinds()...)
	return query
}

func auditList(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List audit records, newest first", Args: arguments(),
		Example: `  gitdoor audit list --verdict refused --since 7d
  gitdoor audit list --commit 3f2a91c
  gitdoor audit list --email raj@example.com --json`,
	}
	r := calling(cmd, getenv, config.AuditRead)
	query := auditFilters(cmd, limitFilter, cursorFilter)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseAuditFilter(query)
		if err != nil {
			return err
		}
		page, err := r.Audit(cmd.Context(), filter)
		if err != nil {
			return err
		}
		defer noteNextPage(cmd, page.NextCursor)
		return show(cmd, page, func(page api.AuditPage) (t table) {
			t.row("SEQ", "TIME", "KIND", "REQUESTER", "REPO", "BRANCH", "RESULT", "DETAIL")
			for _, record := range page.Records {
				t.row(recordRow(record)...)
			}
			return t
		})
	}
	return cmd
}

func recordRow(r api.Record) []string {
	result := cmp.Or(string(r.Verdict), r.Action)
	if r.Outcome != api.Applied && r.Outcome != api.NotForwarded {
		result = words(result, string(r.Outcome))
	}
	return []string{fmt.Sprint(r.Seq), when(r.Time), string(r.Kind), string(r.Requester), string(r.Repo), string(r.Branch), result, detail(r)}
}

// detail is what a reviewer most wants to know of a record, in a few words.
func detail(r api.Record) string {
	var what string
	switch {
	case len(r.Findings) > 0:
		if what = r.Findings[0].String(); len(r.Findings) > 1 {
			what += fmt.Sprintf(" and %d more", len(r.Findings)-1)
		}
	case r.Binding != nil:
		what = bindingText(*r.Binding)
	case len(r.Refs) > 0 && r.Verdict == policy.Refused:
		what = string(r.Refs[0].Ref)
	case len(r.Refs) > 0:
		what = r.Refs[0].New.Short()
	default:
		what = cmp.Or(r.PullRequest, string(r.Sender), r.LFSObject, string(r.Run))
	}
	return words(string(r.Code), what)
}

func bindingText(b api.Binding) string {
	return words(fmt.Sprintf("%s is %s (%d)", b.Principal, b.Login, b.ID), strings.Join(texts(b.Aliases), " "))
}

func auditShow(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{Use: "show SEQ", Short: "Show one audit record in full", Args: arguments("SEQ"), Example: "  gitdoor audit show 42"}
	r := calling(cmd, getenv, config.AuditRead)
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		seq, err := strconv.ParseUint(args[0], 10, 62)
		if err != nil {
			return fmt.Errorf("%.60q is not a record's number; gitdoor audit list finds records by --commit, --email or --run", args[0])
		}
		record, err := r.Record(cmd.Context(), api.Seq(seq))
		if err != nil {
			return err
		}
		return show(cmd, record, recordTable)
	}
	return cmd
}

func recordTable(r api.Record) (t table) {
	t.field("seq", fmt.Sprint(r.Seq))
	t.field("time", when(r.Time))
	t.field("kind", words(string(r.Kind), r.Action))
	t.field("key", string(r.Key))
	t.field("run", string(r.Run))
	t.field("requester", string(r.Requester))
	t.field("steerers", each(r.Steerers, personText)...)
	t.field("sender", string(r.Sender))
	t.field("repo", string(r.Repo))
	t.field("branch", string(r.Branch))
	t.field("verdict", words(string(r.Verdict), string(r.Code)))
	t.field("reason", r.Reason)
	t.field("outcome", string(r.Outcome), r.OutcomeReason)
	t.field("refs", each(r.Refs, func(u policy.Update) string { return fmt.Sprintf("%s %s -> %s", u.Ref, u.Old.Short(), u.New.Short()) })...)
	t.field("commits", each(r.Commits, oid.ID.String)...)
	t.field("author", pairText(r.Author))
	t.field("committer", pairText(r.Committer))
	t.field("foreign", each(r.Findings, func(f policy.Finding) string { return f.Commit.Short() + " " + findingText(f) })...)
	t.field("carried", each(r.Carried, func(c policy.Carried) string {
		return fmt.Sprintf("%s from %s, same patch: %t", c.Commit.Short(), c.Original.Short(), !c.PatchDiffers)
	})...)
	t.field("rewritten", each(r.Rewritten, func(m api.Move) string { return fmt.Sprintf("%s -> %s", m.Old, m.New) })...)
	if r.Bytes > 0 {
		t.field("size", humanize.IBytes(uint64(r.Bytes)))
	}
	if r.Binding != nil {
		t.field("binding", bindingText(*r.Binding))
	}
	t.field("pull request", r.PullRequest)
	t.field("LFS object", r.LFSObject)
	return t
}

func auditExport(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "export", Short: "Write every matching record as JSON Lines or CSV, newest first", Args: arguments(),
		Example: "  gitdoor audit export > audit.jsonl\n  gitdoor audit export --format csv --since 30d > audit.csv",
	}
	r := calling(cmd, getenv, config.AuditRead)
	query := auditFilters(cmd)
	formats := map[string]func(io.Writer) audit.Writer{"jsonl": audit.NewJSONL, "csv": audit.NewCSV}
	format := cmd.Flags().String("format", "jsonl", "the `format`: jsonl or csv")
	choices(cmd, "format", "jsonl", "csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseAuditFilter(query)
		if err != nil {
			return err
		} else if formats[*format] == nil {
			return fmt.Errorf("%.40q is not a format: write jsonl or csv", *format)
		}
		report, finish := progress(cmd, "exporting")
		defer finish()
		out, onScreen := formats[*format](cmd.OutOrStdout()), isTerminal(cmd.OutOrStdout())
		var newest api.Seq
		filter.Limit = store.MaxLimit
		for record, err := range r.AllAudit(cmd.Context(), filter) {
			if err == nil {
				err = out.Write(record)
			}
			if err != nil && newest > 0 {
				return errors.Join(fmt.Errorf("the export is incomplete: %w", err), out.Flush())
			} else if err != nil {
				return err
			}
			if newest = max(newest, record.Seq); !onScreen {
				report(int64(newest-record.Seq), int64(newest))
			}
		}
		return out.Flush()
	}
	return cmd
}
