# promtool test rules alerts_test.yml. A series has one value a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: one attempt fires; other refusals and a restart do not
    interval: 1m
    input_series:
      - {series: 'gitdoor_pushes_total{job="gitdoor", instance="a", code="default-branch"}', values: 0x9 1x14 0x10}
      - {series: 'gitdoor_pushes_total{job="gitdoor", instance="a", code="foreign-author"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorDefaultBranchAttempt, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorDefaultBranchAttempt
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "A sandbox tried to push to a default or protected branch, and was refused."}
      - {eval_time: 22m, alertname: GitdoorDefaultBranchAttempt, exp_alerts: []}
      - {eval_time: 30m, alertname: GitdoorDefaultBranchAttempt, exp_alerts: []}

  - name: GitdoorAuthenticationFailing adds up doors and reasons, and lets a few typos pass
    interval: 1m
    input_series:
      - {series: 'gitdoor_auth_failures_total{job="gitdoor", instance="a", listener="admin_listen", reason="unknown"}', values: 0x9 15x25}
      - {series: 'gitdoor_auth_failures_total{job="gitdoor", instance="b", listener="admin_listen", reason="forbidden"}', values: 0x9 15x25}
      - {series: 'gitdoor_auth_failures_total{job="gitdoor", instance="a", listener="listen", reason="unknown"}', values: 0+1x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorAuthenticationFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorAuthenticationFailing
        exp_alerts:
          - exp_labels: {job: gitdoor, listener: admin_listen, severity: warning}
            exp_annotations: {summary: "Keys or tokens were turned away more than 20 times in 10 minutes."}
      - {eval_time: 22m, alertname: GitdoorAuthenticationFailing, exp_alerts: []}

  - name: GitdoorRevokedTokenUsed fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_auth_failures_total{job="gitdoor", instance="a", listener="listen", reason="revoked"}', values: 0x9 1x25}
      - {series: 'gitdoor_auth_failures_total{job="gitdoor", instance="a", listener="listen", reason="expired"}', values: 0+1x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorRevokedTokenUsed, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorRevokedTokenUsed
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: info}
            exp_annotations: {summary: "A token was tried after its run had ended, or after it was replaced."}
      - {eval_time: 22m, alertname: GitdoorRevokedTokenUsed, exp_alerts: []}

  - name: GitdoorSecretRefused fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_secrets_total{job="gitdoor", instance="a", action="rejected"}', values: 0x9 1x25}
      - {series: 'gitdoor_secrets_total{job="gitdoor", instance="a", action="observed"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorSecretRefused, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorSecretRefused
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "A sandbox tried to send a secret to GitHub, and was refused."}
      - {eval_time: 22m, alertname: GitdoorSecretRefused, exp_alerts: []}

  - name: GitdoorSecretLetThrough fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_secrets_total{job="gitdoor", instance="a", action="observed"}', values: 0x9 1x25}
      - {series: 'gitdoor_secrets_total{job="gitdoor", instance="a", action="rejected"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorSecretLetThrough, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorSecretLetThrough
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: critical}
            exp_annotations: {summary: "A secret was only observed, so GitHub may have it."}
      - {eval_time: 22m, alertname: GitdoorSecretLetThrough, exp_alerts: []}

  - name: GitdoorSecretReachedGitHub fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_push_protection_refusals_total{job="gitdoor", instance="a"}', values: 0x9 1x25}
      - {series: 'gitdoor_secrets_total{job="gitdoor", instance="a", action="rejected"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorSecretReachedGitHub, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorSecretReachedGitHub
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: critical}
            exp_annotations: {summary: "GitHub's push protection found a secret that the door had let through."}
      - {eval_time: 22m, alertname: GitdoorSecretReachedGitHub, exp_alerts: []}

  - name: GitdoorProtectedPathAttempt fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_pushes_total{job="gitdoor", instance="a", code="protected-path"}', values: 0x9 1x25}
      - {series: 'gitdoor_pushes_total{job="gitdoor", instance="a", code="foreign-author"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorProtectedPathAttempt, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorProtectedPathAttempt
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: info}
            exp_annotations: {summary: "A push was refused for changing a protected path."}
      - {eval_time: 22m, alertname: GitdoorProtectedPathAttempt, exp_alerts: []}

  - name: GitdoorSignaturesRefused fires for its own series only
    interval: 1m
    input_series:
      - {series: 'gitdoor_signatures_total{job="gitdoor", instance="a", result="refused"}', values: 0x9 11x25}
      - {series: 'gitdoor_signatures_total{job="gitdoor", instance="a", result="signed"}', values: 0+5x35}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorSignaturesRefused, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorSignaturesRefused
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "The door refused to sign more than 10 commits in 10 minutes."}
      - {eval_time: 22m, alertname: GitdoorSignaturesRefused, exp_alerts: []}

  - name: a burst is summed over doors, without rewrites
    interval: 1m
    input_series:
      - {series: 'gitdoor_foreign_identities_total{job="gitdoor", instance="a", action="rejected"}', values: 0x19 15x20}
      - {series: 'gitdoor_foreign_identities_total{job="gitdoor", instance="b", action="recorded"}', values: 0+1x40}
      - {series: 'gitdoor_foreign_identities_total{job="gitdoor", instance="a", action="rewritten"}', values: 0+50x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: GitdoorForeignIdentityBurst, exp_alerts: []}
      - eval_time: 22m
        alertname: GitdoorForeignIdentityBurst
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "Pushes showed more than 20 foreign identities in 10 minutes."}
      - {eval_time: 35m, alertname: GitdoorForeignIdentityBurst, exp_alerts: []}

  - name: two doors that see one old branch give one alert, until it is rewritten
    interval: 1m
    input_series:
      - {series: 'gitdoor_unrewritten_oldest_age_seconds{job="gitdoor", instance="a"}', values: 46200+60x20 0x10}
      - {series: 'gitdoor_unrewritten_oldest_age_seconds{job="gitdoor", instance="b"}', values: 46200+60x20 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorRecordedNotRewritten, exp_alerts: []}
      - eval_time: 12m
        alertname: GitdoorRecordedNotRewritten
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "A branch has held a recorded identity for over 13 hours."}
      - {eval_time: 22m, alertname: GitdoorRecordedNotRewritten, exp_alerts: []}

  - name: an unknown outcome fires only if it lasts
    interval: 1m
    input_series:
      - {series: 'gitdoor_unknown_outcomes{job="gitdoor", instance="a"}', values: 0 1 1 1 0x5 1x10 0x5}
      - {series: 'gitdoor_unknown_outcomes{job="gitdoor", instance="b"}', values: 0 1 1 1 0x5 1x10 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: GitdoorUnknownOutcome, exp_alerts: []}
      - {eval_time: 14m, alertname: GitdoorUnknownOutcome, exp_alerts: []}
      - eval_time: 16m
        alertname: GitdoorUnknownOutcome
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "The door cannot find out whether upstream applied a write."}
      - {eval_time: 22m, alertname: GitdoorUnknownOutcome, exp_alerts: []}

  - name: a lost answer fires; an applied write does not
    interval: 1m
    input_series:
      - {series: 'gitdoor_upstream_writes_total{job="gitdoor", instance="a", outcome="unknown"}', values: 0x9 1x20}
      - {series: 'gitdoor_upstream_writes_total{job="gitdoor", instance="a", outcome="applied"}', values: 0+5x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorUpstreamAnswerLost, exp_alerts: []}
      - eval_time: 11m
        alertname: GitdoorUpstreamAnswerLost
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: info}
            exp_annotations: {summary: "A write was sent upstream, and its answer was lost."}
      - {eval_time: 28m, alertname: GitdoorUpstreamAnswerLost, exp_alerts: []}

  - name: a failed audit write names its door
    interval: 1m
    input_series:
      - {series: 'gitdoor_audit_writes_total{job="gitdoor", instance="a", result="failed"}', values: 0x20}
      - {series: 'gitdoor_audit_writes_total{job="gitdoor", instance="a", result="ok"}', values: 0+9x20}
      - {series: 'gitdoor_audit_writes_total{job="gitdoor", instance="b", result="failed"}', values: 0x4 3x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: GitdoorAuditWritesFailing, exp_alerts: []}
      - eval_time: 6m
        alertname: GitdoorAuditWritesFailing
        exp_alerts:
          - exp_labels: {job: gitdoor, instance: b, severity: critical}
            exp_annotations: {summary: "b cannot write the audit log, and refuses pushes while that lasts."}
      - {eval_time: 12m, alertname: GitdoorAuditWritesFailing, exp_alerts: []}

  - name: failures fire if they go on, in git or in new runs; one failure does not
    interval: 1m
    input_series:
      - {series: 'gitdoor_unavailable_total{job="gitdoor", instance="a", operation="push"}', values: 0 1x70}
      - {series: 'gitdoor_unavailable_total{job="gitdoor", instance="b", operation="fetch"}', values: 0x14 1+1x9 10x50}
      - {series: 'gitdoor_run_creations_total{job="gitdoor", instance="a", result="failed"}', values: 0x39 1+1x9 10x20}
      - {series: 'gitdoor_run_creations_total{job="gitdoor", instance="a", result="refused"}', values: 0+1x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: GitdoorUnavailable, exp_alerts: []}
      - {eval_time: 8m, alertname: GitdoorUnavailable, exp_alerts: []}
      - eval_time: 22m
        alertname: GitdoorUnavailable
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: critical}
            exp_annotations: {summary: "Pushes, fetches or new runs keep failing as unavailable."}
      - {eval_time: 35m, alertname: GitdoorUnavailable, exp_alerts: []}
      - eval_time: 47m
        alertname: GitdoorUnavailable
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: critical}
            exp_annotations: {summary: "Pushes, fetches or new runs keep failing as unavailable."}

  - name: a low rate limit fires for its hour; a door that has not heard of one does not count
    interval: 1m
    input_series:
      - {series: 'gitdoor_github_rate_limit_remaining{job="gitdoor", instance="a"}', values: 1000-100x9 0x70}
      - {series: 'gitdoor_github_rate_limit{job="gitdoor", instance="a"}', values: 5000x80}
      - {series: 'gitdoor_github_rate_limit_remaining{job="gitdoor", instance="b"}', values: 0x80}
      - {series: 'gitdoor_github_rate_limit{job="gitdoor", instance="b"}', values: 0x80}
    alert_rule_test:
      - {eval_time: 5m, alertname: GitdoorRateLimitNear, exp_alerts: []}
      - eval_time: 9m
        alertname: GitdoorRateLimitNear
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "Under a tenth of GitHub's hourly REST calls is left."}
      - eval_time: 60m
        alertname: GitdoorRateLimitNear
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "Under a tenth of GitHub's hourly REST calls is left."}
      - {eval_time: 75m, alertname: GitdoorRateLimitNear, exp_alerts: []}

  - name: a short allowance names the spender that is kept short, and not one that met a limit once
    interval: 1m
    input_series:
      - {series: 'gitdoor_github_calls_total{job="gitdoor", spender="gh", result="refused"}', values: 0+2x20}
      - {series: 'gitdoor_github_calls_total{job="gitdoor", spender="bot", result="limited"}', values: 0 1x19}
      - {series: 'gitdoor_github_calls_total{job="gitdoor", spender="git", result="counted"}', values: 0+9x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: GitdoorAllowanceShort, exp_alerts: []}
      - eval_time: 15m
        alertname: GitdoorAllowanceShort
        exp_alerts:
          - exp_labels: {job: gitdoor, spender: gh, severity: warning}
            exp_annotations: {summary: "Calls keep being turned away for want of GitHub's allowance."}

  - name: a receiver that stays behind fires
    interval: 1m
    input_series:
      - {series: 'gitdoor_webhook_backlog_age_seconds{job="gitdoor", instance="a", webhook="chat"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: GitdoorWebhookBehind, exp_alerts: []}
      - eval_time: 12m
        alertname: GitdoorWebhookBehind
        exp_alerts:
          - exp_labels: {job: gitdoor, webhook: chat, severity: warning}
            exp_annotations: {summary: "A webhook's receiver has taken no record for 10 minutes."}

  - name: an escaped commit fires once for all doors, until it is acknowledged
    interval: 1m
    input_series:
      - {series: 'gitdoor_escaped_commits{job="gitdoor", instance="a"}', values: 0x4 2x5 0x5}
      - {series: 'gitdoor_escaped_commits{job="gitdoor", instance="b"}', values: 0x4 2x5 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: GitdoorRecordedCommitEscaped, exp_alerts: []}
      - eval_time: 6m
        alertname: GitdoorRecordedCommitEscaped
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: warning}
            exp_annotations: {summary: "A recorded commit was merged where no rewrite can reach it."}
      - {eval_time: 13m, alertname: GitdoorRecordedCommitEscaped, exp_alerts: []}

  - name: a door that stays down fires; a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="gitdoor", instance="a"}', values: 1 0 1x15}
      - {series: 'up{job="gitdoor", instance="b"}', values: 1x4 0x5 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: GitdoorDown, exp_alerts: []}
      - eval_time: 8m
        alertname: GitdoorDown
        exp_alerts:
          - exp_labels: {job: gitdoor, instance: b, severity: critical}
            exp_annotations: {summary: "b cannot be scraped."}
      - {eval_time: 12m, alertname: GitdoorDown, exp_alerts: []}

  - name: no door at all fires
    interval: 1m
    input_series: []
    alert_rule_test:
      - {eval_time: 1m, alertname: GitdoorDown, exp_alerts: []}
      - eval_time: 3m
        alertname: GitdoorDown
        exp_alerts:
          - exp_labels: {job: gitdoor, severity: critical}
            exp_annotations: {summary: "The job gitdoor cannot be scraped."}
