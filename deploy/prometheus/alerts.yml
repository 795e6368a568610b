# docs/monitoring.md says what to do about each alert.
groups:
  - name: gitdoor-security
    rules:
      - alert: GitdoorDefaultBranchAttempt
        expr: sum by (job) (increase(gitdoor_pushes_total{code="default-branch"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A sandbox tried to push to a default or protected branch, and was refused.

      - alert: GitdoorAuthenticationFailing
        expr: sum by (job, listener) (increase(gitdoor_auth_failures_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Keys or tokens were turned away more than 20 times in 10 minutes.

      - alert: GitdoorRevokedTokenUsed
        expr: sum by (job) (increase(gitdoor_auth_failures_total{reason="revoked"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: A token was tried after its run had ended, or after it was replaced.

      - alert: GitdoorSecretRefused
        expr: sum by (job) (increase(gitdoor_secrets_total{action="rejected"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A sandbox tried to send a secret to GitHub, and was refused.

      - alert: GitdoorSecretLetThrough
        expr: sum by (job) (increase(gitdoor_secrets_total{action="observed"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A secret was only observed, so GitHub may have it.

      - alert: GitdoorSecretReachedGitHub
        expr: sum by (job) (increase(gitdoor_push_protection_refusals_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: GitHub's push protection found a secret that the door had let through.

      - alert: GitdoorProtectedPathAttempt
        expr: sum by (job) (increase(gitdoor_pushes_total{code="protected-path"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: A push was refused for changing a protected path.

      - alert: GitdoorSignaturesRefused
        expr: sum by (job) (increase(gitdoor_signatures_total{result="refused"}[10m])) > 10
        labels: {severity: warning}
        annotations:
          summary: The door refused to sign more than 10 commits in 10 minutes.

      # Rewrites are left out: they find again what a push already showed.
      - alert: GitdoorForeignIdentityBurst
        expr: sum by (job) (increase(gitdoor_foreign_identities_total{action=~"rejected|recorded"}[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Pushes showed more than 20 foreign identities in 10 minutes.

      # An hour past a run's default life. Every door reports the same store.
      - alert: GitdoorRecordedNotRewritten
        expr: max by (job) (gitdoor_unrewritten_oldest_age_seconds) > 13 * 3600
        labels: {severity: warning}
        annotations:
          summary: A branch has held a recorded identity for over 13 hours.

      - alert: GitdoorRecordedCommitEscaped
        expr: max by (job) (gitdoor_escaped_commits) > 0
        labels: {severity: warning}
        annotations:
          summary: A recorded commit was merged where no rewrite can reach it.

      - alert: GitdoorUnknownOutcome
        expr: max by (job) (gitdoor_unknown_outcomes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The door cannot find out whether upstream applied a write.

      - alert: GitdoorUpstreamAnswerLost
        expr: sum by (job) (increase(gitdoor_upstream_writes_total{outcome="unknown"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: A write was sent upstream, and its answer was lost.

  - name: gitdoor-health
    rules:
      - alert: GitdoorAuditWritesFailing
        expr: sum by (job, instance) (increase(gitdoor_audit_writes_total{result="failed"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write the audit log, and refuses pushes while that lasts."

      # While GitHub is down no run starts, so there may be no pushes or fetches to fail.
      - alert: GitdoorUnavailable
        expr: |
          sum by (job) (increase(gitdoor_unavailable_total[5m]))
          + sum by (job) (increase(gitdoor_run_creations_total{result="failed"}[5m])) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: Pushes, fetches or new runs keep failing as unavailable.

      # An idle door keeps GitHub's last word, which says nothing once its hour is over.
      - alert: GitdoorRateLimitNear
        expr: |
          min by (job) (
            gitdoor_github_rate_limit_remaining / (gitdoor_github_rate_limit > 0)
            and changes(gitdoor_github_rate_limit_remaining[1h]) > 0
          ) < 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of GitHub's hourly REST calls is left.

      - alert: GitdoorAllowanceShort
        expr: sum by (job, spender) (increase(gitdoor_github_calls_total{result=~"limited|refused"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls keep being turned away for want of GitHub's allowance.

      - alert: GitdoorWebhookBehind
        expr: min by (job, webhook) (gitdoor_webhook_backlog_age_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: A webhook's receiver has taken no record for 10 minutes.

      - alert: GitdoorDown
        expr: up{job="gitdoor"} == 0 or absent(up{job="gitdoor"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "The job gitdoor" }} cannot be scraped.'
