openapi: 3.0.3
info:
  title: gitdoor admin API
  version: "1"
  description: |
    For the bot that creates runs, for identity admins and for reviewers. Each operation names the grants
    that admit it, and no grant implies another. A run's token is never good here.

    A request's body is JSON of at most 1 MiB. An unknown field or filter is an error. Every failure has
    the form of `Failure`: match on its `code`. Only `unavailable` is sure to be worth a retry.
    Every answer has an `X-Request-Id`, which its audit records and log lines have as `request_id`.
servers:
  - url: /
security:
  - apiKey: []
paths:
  /v1/runs:
    post:
      operationId: createRun
      summary: Create a run
      description: Needs `runs:write`. The requester, the class and both pairs are stamped now, for good.
      parameters:
        - name: Idempotency-Key
          in: header
          description: The same API key, value and body give the same run again, with its token unless that has been replaced.
          schema: {type: string, maxLength: 255}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateRun"}}}
      responses:
        "201":
          description: The run, with its token and env.
          content: {application/json: {schema: {$ref: "#/components/schemas/Lease"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listRuns
      summary: List runs, newest first
      description: Needs `runs:write`, `audit:read` or `incident:write`.
      parameters:
        - $ref: "#/components/parameters/repo"
        - {name: branch, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/requester"
        - {name: parent, in: query, description: Only the children of this run., schema: {type: string}}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: cursor, in: query, description: An earlier page's `next_cursor`., schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page of runs.
          content: {application/json: {schema: {$ref: "#/components/schemas/RunPage"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getRun
      summary: Show a run
      description: Needs `runs:write`, `audit:read` or `incident:write`.
      responses:
        "200":
          description: The run, without its token.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: endRun
      summary: End a run
      description: Needs `runs:write` or `incident:write`. The token stops working, for the children that share it too; the branch can still be rewritten. A second call changes nothing.
      parameters:
        - {name: reason, in: query, schema: {type: string}, description: For the audit log.}
      responses:
        "204": {description: The run has ended.}
        "422": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/renew:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: renewRun
      summary: Extend a live run, or replace its token
      description: Needs `runs:write`.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Renew"}}}
      responses:
        "200":
          description: The run. It has a token and env only if the token was replaced.
          content: {application/json: {schema: {$ref: "#/components/schemas/Lease"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/events:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: steerRun
      summary: Admit a message to a live run
      description: Needs `runs:write`. The sender joins the steerers. The text is not stored.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Event"}}}
      responses:
        "200":
          description: The text to give the model.
          content: {application/json: {schema: {$ref: "#/components/schemas/Steer"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/actions:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: listActions
      summary: List the sandbox's writes through GitHub's API that needed an approval
      description: Needs `runs:write` or `audit:read`.
      responses:
        "200":
          description: The actions, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/ActionList"}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/approvals:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: approveRun
      summary: Record that a person lets one tip ship, or make one parked write
      description: Needs `runs:write`. A later push or rewrite voids the approval of a tip. An action's write is made at once, also for a run that has ended. After an `unknown` outcome, another approval looks whether GitHub has a comment, a review, an issue or a rerun, and makes none twice. It sets a state, such as a label, again.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
      responses:
        "200":
          description: The approval.
          content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/rejections:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: rejectAction
      summary: Record that a parked write is not to be made
      description: Needs `runs:write`. The sandbox gets the reason whenever it repeats the write.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Rejection"}}}
      responses:
        "200":
          description: The action.
          content: {application/json: {schema: {$ref: "#/components/schemas/Action"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/actions:
    get:
      operationId: listAllActions
      summary: List the writes that wait for a person, of all runs
      description: Needs `runs:write` or `audit:read`.
      parameters:
        - {name: run, in: query, description: "Only this run and its descendants.", schema: {type: string}}
        - {name: state, in: query, description: "By default, `parked` and `approved`: those that are not made yet.", schema: {type: string, enum: [parked, approved, used, rejected, all]}}
        - {name: cursor, in: query, description: "An earlier page's `next_cursor`.", schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The actions, those of the oldest run first.
          content: {application/json: {schema: {$ref: "#/components/schemas/ActionList"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/grants:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: grantRun
      summary: Add to what a live run may do
      description: Needs `runs:write`. The token stays. A pull request is pinned at the tip that it has now.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Grants"}}}
      responses:
        "200":
          description: The run.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/acknowledge:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: acknowledgeRun
      summary: Record that someone has dealt with a run's escaped commits
      description: Needs `incident:write`. A second call changes nothing.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Acknowledge"}}}
      responses:
        "200":
          description: The run.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/rewrite:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: rewriteRun
      summary: Make every identity on the branch pass the rule
      description: Needs `runs:write`. It works on an ended run. Unless it is a dry run, it turns `record` to `reject` for the run.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RewriteRequest"}}}
      responses:
        "200":
          description: What was rebuilt. A second call rebuilds nothing.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rewrite"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}/pull-request:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: submitRun
      summary: Rewrite the branch, then open or edit its pull request
      description: Needs `runs:write`. If the rewrite fails, nothing is opened. A secret in any text of the call is 409 `secret`, and nothing is sent.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/PullRequestRequest"}}}
      responses:
        "200":
          description: The pull request.
          content: {application/json: {schema: {$ref: "#/components/schemas/PullRequest"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/runs/end:
    post:
      operationId: endRuns
      summary: End every live run of a person, a repository, a token or an API key, or of the door
      description: Needs `incident:write`. It works while GitHub is down.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EndRuns"}}}
      responses:
        "200":
          description: The runs that were live.
          content: {application/json: {schema: {$ref: "#/components/schemas/EndedRuns"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/freezes:
    post:
      operationId: freeze
      summary: Stop new runs, and every sandbox and pull request call
      description: Needs `incident:write`. It holds on all doors within a second, and until it is lifted.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateFreeze"}}}
      responses:
        "201":
          description: The freeze.
          content: {application/json: {schema: {$ref: "#/components/schemas/Freeze"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listFreezes
      summary: List the freezes in force
      description: Needs `incident:write`, `audit:read` or `runs:write`.
      responses:
        "200":
          description: The freezes, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/FreezeList"}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/freezes/{id}:
    parameters: [{name: id, in: path, required: true, description: The freeze., schema: {type: string}}]
    delete:
      operationId: unfreeze
      summary: Lift a freeze
      description: Needs `incident:write`.
      responses:
        "204": {description: The freeze is lifted.}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/bindings:
    get:
      operationId: listBindings
      summary: List every binding
      description: Needs `identity:write`, `audit:read` or `runs:write`.
      responses:
        "200":
          description: The bindings, in order of principal.
          content: {application/json: {schema: {$ref: "#/components/schemas/BindingList"}}}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: importBindings
      summary: Set many bindings, all or none
      description: >-
        Needs `identity:write`. No binding or alias is removed. The message of a 422 has a line for each row at fault.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ImportBindings"}}}
      responses:
        "200":
          description: What became of each row.
          content: {application/json: {schema: {$ref: "#/components/schemas/ImportedBindings"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/bindings/{principal}:
    parameters:
      - {name: principal, in: path, required: true, schema: {$ref: "#/components/schemas/Principal"}}
    put:
      operationId: putBinding
      summary: Bind a principal to a GitHub login
      description: Needs `identity:write`. The login is resolved to its numeric id, and followed by id from then on.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PutBinding"}}}
      responses:
        "200":
          description: The binding.
          content: {application/json: {schema: {$ref: "#/components/schemas/Binding"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteBinding
      summary: Remove a binding with its aliases
      description: Needs `identity:write`.
      responses:
        "204": {description: The binding is gone.}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "422": {$ref: "#/components/responses/Invalid"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/audit:
    get:
      operationId: listAudit
      summary: List audit records, newest first
      description: Needs `audit:read`. A record must match every filter that is given.
      parameters:
        - {name: run, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/repo"
        - $ref: "#/components/parameters/requester"
        - {name: verdict, in: query, schema: {$ref: "#/components/schemas/Verdict"}}
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/Kind"}}
        - {name: commit, in: query, description: "An id, old or rewritten, or its start.", schema: {type: string, pattern: "^[0-9a-fA-F]{7,40}$"}}
        - {name: email, in: query, description: "A foreign address, in any case.", schema: {type: string}}
        - {name: since, in: query, description: "An RFC 3339 time, a day, minute or second in UTC (`2026-01-31 09:00`, `yesterday`), or an age such as `12h` or `7d`.", schema: {type: string}}
        - {name: until, in: query, description: "As `since`. A day, minute or second is included; an RFC 3339 time or an age is not.", schema: {type: string}}
        - {name: after, in: query, description: "Only records after this `seq`, and the oldest first. 0 is the start of the log. One that is past the log's end, is among pruned records, or may be from before a restore, is `cursor-lost`.", schema: {type: integer, format: int64, minimum: 0}}
        - {name: key, in: query, description: "The name of an API key, in any case.", schema: {type: string}}
        - {name: request, in: query, description: "An answer's `X-Request-Id`.", schema: {type: string}}
        - {name: export, in: query, description: "Record the first page as the start of an export.", schema: {type: boolean}}
        - {name: branch, in: query, description: "The run's branch, or one that a push named.", schema: {type: string}}
        - {name: code, in: query, description: "The record's code, or that of a secret, protected path or foreign identity in it.", schema: {type: string}}
        - {name: person, in: query, description: "A requester, steerer or sender, under any alias and in any case.", schema: {$ref: "#/components/schemas/Principal"}}
        - {name: cursor, in: query, description: "An earlier page's `next_cursor`, or a `seq` for the records before it.", schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page of records.
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}}
        "409": {$ref: "#/components/responses/Conflict"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: This document
      security: []
      responses:
        "200":
          description: The document.
          content: {application/yaml: {}}
  /healthz:
    get:
      operationId: alive
      summary: Say whether the process answers
      security: []
      responses:
        "200":
          description: It does.
          content: {text/plain: {schema: {type: string}}}
  /readyz:
    get:
      operationId: ready
      summary: Say whether the door can take pushes
      security: []
      responses:
        "200":
          description: It can. GitHub being down does not make it unready.
          content: {text/plain: {schema: {type: string}}}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      security: []
      responses:
        "200":
          description: Every series.
          content: {text/plain: {schema: {type: string}}}
components:
  securitySchemes:
    apiKey: {type: http, scheme: bearer, description: A token from `api_keys` in the config file.}
  parameters:
    id: {name: id, in: path, required: true, description: The run., schema: {type: string}}
    repo: {name: repo, in: query, schema: {type: string, example: acme/api}}
    requester: {name: requester, in: query, schema: {$ref: "#/components/schemas/Principal"}}
    limit: {name: limit, in: query, description: More than 1000 counts as 1000., schema: {type: integer, minimum: 1, default: 100}}
  responses:
    BadRequest:
      description: "`bad-request`: the body or the query cannot be read."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Unauthenticated:
      description: "`unauthenticated`: no API key, or an unknown one."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Forbidden:
      description: "`forbidden` for a key without the grant; `caller-refused` or `ship-denied`."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    NotFound:
      description: "`not-found` for a run or a binding; `repo-not-found`."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Conflict:
      description: "The state of the run, the branch, a binding or GitHub is in the way, or a text holds a `secret`. The code says which."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    TooLarge:
      description: "`limit-exceeded`: the body is over 1 MiB."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Invalid:
      description: "The request is well formed, but cannot be met: `invalid`, or a code that says more."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Unavailable:
      description: "`unavailable`: the door could not decide. Try again."
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
  schemas:
    ObjectID: {type: string, pattern: "^[0-9a-fA-F]{40}$", description: A git object id. All zeros is no object.}
    Principal: {type: string, description: "`surface:id`", example: "slack:U123"}
    State: {type: string, enum: [live, ended, expired]}
    Access: {type: string, enum: [write, read]}
    Class: {type: string, enum: [untrusted, trusted, autonomous, schedule]}
    Mode: {type: string, enum: [reject, record, observe]}
    Verdict: {type: string, enum: [accepted, recorded, observed, refused]}
    Kind: {type: string, enum: [push, rewrite, fix, sign, pull-request, run, event, approval, binding, lfs, api, read, freeze, prune, clock, config, export, restore]}
    Failure:
      type: object
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/Error"}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string, description: "Stable, such as `branch-busy`."}
        message: {type: string, description: "For people; it may change."}
        run: {type: string, description: "The other run, where one is in the way."}
    Pair:
      type: object
      description: "An exact name and address."
      required: [name, email]
      properties:
        name: {type: string}
        email: {type: string}
    Account:
      type: object
      description: "A GitHub account."
      required: [login, id]
      properties:
        login: {type: string}
        id: {type: integer, format: int64}
    Person:
      type: object
      required: [principal]
      properties:
        principal: {$ref: "#/components/schemas/Principal"}
        name: {type: string}
    Modes:
      type: object
      description: "What a push with a foreign identity in each field meets."
      required: [author, committer, trailer]
      properties:
        author: {$ref: "#/components/schemas/Mode"}
        committer: {$ref: "#/components/schemas/Mode"}
        trailer: {$ref: "#/components/schemas/Mode"}
    Quote:
      type: object
      description: "Someone's earlier words."
      required: [sender]
      properties:
        sender: {$ref: "#/components/schemas/Principal"}
        name: {type: string}
        roles: {type: array, items: {type: string}}
        text: {type: string}
    Event:
      type: object
      description: "A message. The bot vouches for its sender, name and roles."
      required: [sender]
      properties:
        sender: {$ref: "#/components/schemas/Principal"}
        name: {type: string}
        roles: {type: array, items: {type: string}}
        text: {type: string}
        quoted: {type: array, items: {$ref: "#/components/schemas/Quote"}}
    CreateRun:
      type: object
      description: "Give one of `requester`, `events` and `parent`."
      required: [repo]
      properties:
        repo: {type: string, description: "`owner/name`"}
        branch: {type: string, description: "Write access needs this or `branch_prefix`."}
        branch_prefix: {type: string, description: "The sandbox names its own branches beneath this, and each becomes a child run."}
        base: {type: string, description: "By default the base of the branch's open pull request, or else the default branch."}
        requester: {$ref: "#/components/schemas/Principal"}
        requester_name: {type: string}
        requester_roles: {type: array, items: {type: string}}
        events: {type: array, items: {$ref: "#/components/schemas/Event"}, description: "The first sender is the requester."}
        parent: {type: string, description: "A run whose requester and class this one takes."}
        class: {$ref: "#/components/schemas/Class"}
        access: {$ref: "#/components/schemas/Access"}
        issue: {type: integer, description: "The issue that the run is about. An autonomous run may comment on it."}
        read_repos: {type: array, items: {type: string}, description: "More repositories to read, as `owner/name` or with `*` in the name."}
        sources: {$ref: "#/components/schemas/Sources"}
        carry: {$ref: "#/components/schemas/Carry"}
        drop: {$ref: "#/components/schemas/Drop"}
        share_token: {type: boolean, description: "The parent's token reaches this run, which has none of its own."}
        metadata: {$ref: "#/components/schemas/Metadata"}
        allow_paths: {type: array, items: {type: string}, description: "Patterns of protected paths that the run may change."}
        allow_secrets: {type: array, items: {$ref: "#/components/schemas/SecretID"}, description: "Findings whose values the run may send."}
        admit: {$ref: "#/components/schemas/Admit"}
        ttl_seconds: {type: integer, format: int64, description: "12 hours by default."}
    Sources:
      type: array
      description: "History that the run may bring as it is, or copy without a conflict: branch patterns, `refs/pull/77/head`, `refs/tags/v1.0` or `acme/lib:main`."
      items: {type: string}
    Admit:
      type: array
      description: "URLs of issues, pull requests, comments and reviews whose text the run may read as it stood at the grant, whoever wrote it."
      items: {type: string}
    Carry:
      type: array
      description: Commits that the run may copy even through a conflict.
      items: {$ref: "#/components/schemas/ObjectID"}
    Authored:
      type: object
      required: [commit, name, email]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        name: {type: string}
        email: {type: string}
    Drop:
      type: array
      description: Other people's commits that the run may take off its branch. It may then credit their authors.
      items: {$ref: "#/components/schemas/ObjectID"}
    Metadata:
      type: object
      description: "The bot's own, such as a link to the thread; up to 4,096 bytes. The sandbox does not see it."
      additionalProperties: {type: string}
    Grants:
      type: object
      description: Each list adds to the run's.
      properties:
        read_repos: {type: array, items: {type: string}, description: More repositories to read.}
        allow_paths: {type: array, items: {type: string}, description: Patterns of protected paths that the run may change.}
        allow_secrets: {type: array, items: {$ref: "#/components/schemas/SecretID"}, description: "Findings whose values the run may send."}
        admit: {$ref: "#/components/schemas/Admit"}
        sources: {$ref: "#/components/schemas/Sources"}
        carry: {$ref: "#/components/schemas/Carry"}
        drop: {$ref: "#/components/schemas/Drop"}
    Acknowledge:
      type: object
      required: [reason]
      properties:
        reason: {type: string}
    EscapedCommit:
      type: object
      description: A recorded commit that a person merged to another branch.
      required: [commit, branch, since, acknowledged]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        branch: {type: string}
        since: {type: string, format: date-time}
        acknowledged: {type: boolean}
    EndRuns:
      type: object
      description: "Give one of `all`, `token` and `key`, or else `requester`, `repo` or both. A principal stands for its aliases too."
      properties:
        requester: {$ref: "#/components/schemas/Principal"}
        repo: {type: string}
        all: {type: boolean}
        token: {type: string, description: "A run's token."}
        key: {type: string, description: "The name of an API key: the runs that a call with it created or changed."}
        reason: {type: string}
    EndedRuns:
      type: object
      required: [runs]
      properties:
        runs: {type: array, items: {type: string}}
        token_run: {type: string, description: "The run whose `token` was given, live or not."}
        notice: {type: string, description: "Says that the door knows nobody by that `requester`."}
    CreateFreeze:
      type: object
      description: "With neither `repo` nor `principal` it stops everything; with both, that person in that repository."
      required: [reason]
      properties:
        reason: {type: string}
        repo: {type: string}
        principal: {$ref: "#/components/schemas/Principal"}
    Freeze:
      type: object
      required: [id, reason, key, created_at]
      properties:
        id: {type: string}
        reason: {type: string}
        repo: {type: string}
        repo_id: {type: integer, format: int64}
        principal: {$ref: "#/components/schemas/Principal"}
        key: {type: string, description: The name of the API key that made it.}
        created_at: {type: string, format: date-time}
        notice: {type: string, description: "When a freeze is made, says that the door knows nobody by that `principal`."}
    FreezeList:
      type: object
      required: [freezes]
      properties:
        freezes: {type: array, items: {$ref: "#/components/schemas/Freeze"}}
    Run:
      type: object
      required: [id, state, repo, repo_id, access, requester, class, author, committer, policy, remote_url, created_at, expires_at]
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        repo: {type: string}
        repo_id: {type: integer, format: int64}
        branch: {type: string}
        base: {type: string}
        access: {$ref: "#/components/schemas/Access"}
        read_repos: {type: array, items: {type: string}}
        issue: {type: integer}
        allow_paths: {type: array, items: {type: string}}
        allow_secrets: {type: array, items: {$ref: "#/components/schemas/SecretID"}, description: "Findings whose values the run may send."}
        admit: {$ref: "#/components/schemas/Admit"}
        signing_key: {type: string, description: "The committer's public key, if the door signs this run's commits."}
        requester: {$ref: "#/components/schemas/Principal"}
        requester_name: {type: string}
        account: {$ref: "#/components/schemas/Account"}
        class: {$ref: "#/components/schemas/Class"}
        triggered_by: {$ref: "#/components/schemas/Principal"}
        parent: {type: string}
        steerers: {type: array, items: {$ref: "#/components/schemas/Person"}}
        author: {$ref: "#/components/schemas/Pair"}
        committer: {$ref: "#/components/schemas/Pair"}
        policy: {$ref: "#/components/schemas/Modes"}
        branch_prefix: {type: string}
        sources: {$ref: "#/components/schemas/Sources"}
        carry: {$ref: "#/components/schemas/Carry"}
        drop: {$ref: "#/components/schemas/Drop"}
        share_token: {type: boolean}
        metadata: {$ref: "#/components/schemas/Metadata"}
        trailer_keys: {type: array, items: {type: string}, description: The trailers that are judged.}
        coauthors: {type: array, items: {type: string}, description: The tools that may be co-authors.}
        escaped: {type: array, items: {$ref: "#/components/schemas/EscapedCommit"}, description: Only where one run is asked for.}
        pull_request: {type: string, description: The URL of the one that it last opened or edited.}
        start_tip: {$ref: "#/components/schemas/ObjectID"}
        remote_url: {type: string}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
        notice: {type: string, description: "For an unbound requester: how to get a binding."}
    Lease:
      description: A run with its credential, which is shown only when it is made.
      allOf:
        - $ref: "#/components/schemas/Run"
        - type: object
          properties:
            token: {type: string}
            env: {type: object, additionalProperties: {type: string}, description: All that git needs in the sandbox.}
            prompt: {type: string, description: For a run made from events.}
    RunPage:
      type: object
      required: [runs, next_cursor]
      properties:
        runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        next_cursor: {type: string, description: "Empty on the last page."}
    Renew:
      type: object
      properties:
        ttl_seconds: {type: integer, format: int64, description: "From now; 12 hours by default. A later expiry is kept."}
        rotate_token: {type: boolean}
        requester_roles: {type: array, items: {type: string}, description: "For `callers`, in place of those that the run was created with."}
    Steer:
      type: object
      required: [prompt]
      properties:
        prompt: {type: string}
    ActionList:
      type: object
      required: [actions]
      properties:
        next_cursor: {type: string, description: Absent on the last page.}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
    Action:
      type: object
      description: A request of the sandbox. Its texts are the sandbox's own, so show them as text.
      required: [id, run, state, changes, asked_at]
      properties:
        id: {type: string}
        run: {type: string}
        state: {type: string, enum: [parked, approved, used, rejected]}
        repo: {type: string, description: Only in `GET /v1/actions`.}
        reason: {type: string, description: Of the rejection.}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        asked_at: {type: string, format: date-time}
        approver: {$ref: "#/components/schemas/Principal"}
    Change:
      type: object
      required: [operation]
      properties:
        operation: {type: string, description: "Such as `comment` or `add-labels`; docs/gh.md lists them."}
        number: {type: integer, description: "Of the issue or pull request."}
        review_comment: {type: integer, format: int64, description: "The one that is replied to or edited."}
        issue_comment: {type: integer, format: int64, description: "The one that is edited."}
        thread: {type: string, description: "A review thread's id in GraphQL."}
        commit: {type: string, description: "The one that `lines` are of."}
        lines: {type: array, items: {$ref: "#/components/schemas/LineComment"}}
        workflow_run: {type: integer, format: int64}
        title: {type: string}
        body: {type: string}
        state_reason: {type: string}
        labels: {type: array, items: {type: string}}
        users: {type: array, items: {type: string}, description: "Assignees or reviewers, by login."}
        teams: {type: array, items: {type: string}}
    LineComment:
      type: object
      description: A comment on a file of a pull request, in the words of GitHub's REST API.
      required: [path, body]
      properties:
        path: {type: string}
        body: {type: string}
        line: {type: integer}
        side: {type: string}
        start_line: {type: integer}
        start_side: {type: string}
        position: {type: integer}
        subject_type: {type: string}
    Rejection:
      type: object
      required: [action, approver, reason]
      properties:
        action: {type: string}
        approver: {$ref: "#/components/schemas/Principal"}
        name: {type: string}
        roles: {type: array, items: {type: string}}
        reason: {type: string}
    Approval:
      type: object
      description: "Its class must be `trusted`. It takes either `tip` or `action`."
      required: [approver, class]
      properties:
        action: {type: string, description: "The id of a parked action."}
        outcome: {type: string, readOnly: true, description: "What came of the action's write, if this call tried it: `applied`, or another outcome of a record."}
        outcome_reason: {type: string, readOnly: true, description: "The URL of what was written, or why it was not."}
        approver: {$ref: "#/components/schemas/Principal"}
        name: {type: string}
        roles: {type: array, items: {type: string}}
        class: {$ref: "#/components/schemas/Class"}
        tip: {$ref: "#/components/schemas/ObjectID"}
    RewriteRequest:
      type: object
      properties:
        expected_tip: {$ref: "#/components/schemas/ObjectID"}
        dry_run: {type: boolean}
    Finding:
      type: object
      description: "One foreign identity in one commit. Control characters in it are escaped."
      required: [commit, field, name, email]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        field: {type: string, enum: [author, committer, trailer]}
        key: {type: string, description: "Of a trailer other than `Co-authored-by`."}
        observed: {type: boolean, description: Its field is only observed.}
        name: {type: string}
        email: {type: string}
    Rewritten:
      type: object
      description: "A rebuilt commit. It has no findings if only a parent changed."
      required: [old, new, findings]
      properties:
        old: {$ref: "#/components/schemas/ObjectID"}
        new: {$ref: "#/components/schemas/ObjectID"}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    Rewrite:
      type: object
      required: [old_tip, tip, commits, summary, rewritten]
      properties:
        old_tip: {$ref: "#/components/schemas/ObjectID"}
        tip: {$ref: "#/components/schemas/ObjectID"}
        commits: {type: integer, format: int64, description: "How many are the run's."}
        summary: {type: string}
        rewritten: {type: array, items: {$ref: "#/components/schemas/Rewritten"}, description: "Parents first."}
        dry_run: {type: boolean}
    PullRequestRequest:
      type: object
      description: "On an edit, a field that is left out stays as it is. So do the title and body of a pull request that a person opened."
      properties:
        title: {type: string, description: "A new one that is given none takes the subject of its first commit."}
        body: {type: string}
        draft: {type: boolean, description: "A new pull request is a draft unless this is false."}
        labels: {type: array, items: {type: string}, description: Added to those that it has.}
        reviewers: {type: array, items: {type: string}, description: "Logins, and teams as `ORG/SLUG`."}
    PullRequest:
      type: object
      required: [number, url, draft, created, assignee, rewrite]
      properties:
        number: {type: integer, format: int64}
        url: {type: string}
        draft: {type: boolean}
        created: {type: boolean, description: "False for an edit."}
        assignee: {type: string, description: "Empty if the requester is unbound or cannot be assigned."}
        rewrite: {$ref: "#/components/schemas/Rewrite"}
        text_kept: {type: boolean, description: "A person opened it, so its title and body were left as they are."}
    PutBinding:
      type: object
      required: [login]
      properties:
        login: {type: string}
        aliases: {type: array, items: {$ref: "#/components/schemas/Principal"}, description: "The same person on other surfaces."}
    Binding:
      type: object
      required: [principal, login, id, source, updated_at]
      properties:
        principal: {$ref: "#/components/schemas/Principal"}
        login: {type: string}
        id: {type: integer, format: int64}
        aliases: {type: array, items: {$ref: "#/components/schemas/Principal"}}
        source: {type: string, enum: [file, api]}
        updated_at: {type: string, format: date-time}
    ImportBindings:
      type: object
      required: [rows]
      properties:
        rows:
          type: array
          minItems: 1
          maxItems: 2000
          items:
            type: object
            required: [principal, login]
            properties:
              row: {type: integer, description: "Names the row in errors. By default its place in the list, from 1."}
              principal: {$ref: "#/components/schemas/Principal"}
              login: {type: string}
              aliases: {type: array, items: {$ref: "#/components/schemas/Principal"}}
        dry_run: {type: boolean}
    ImportedBindings:
      type: object
      required: [rows]
      properties:
        rows:
          type: array
          items:
            type: object
            required: [row, action, binding]
            properties:
              row: {type: integer}
              action: {type: string, enum: [created, updated, renamed, unchanged]}
              binding: {$ref: "#/components/schemas/Binding"}
        dry_run: {type: boolean}
    BindingList:
      type: object
      required: [bindings]
      properties:
        bindings: {type: array, items: {$ref: "#/components/schemas/Binding"}}
    Update:
      type: object
      required: [ref, old, new]
      properties:
        ref: {type: string}
        old: {$ref: "#/components/schemas/ObjectID"}
        new: {$ref: "#/components/schemas/ObjectID"}
    Move:
      type: object
      required: [old, new]
      properties:
        old: {$ref: "#/components/schemas/ObjectID"}
        new: {$ref: "#/components/schemas/ObjectID"}
    Carried:
      type: object
      description: "A copy of someone's commit, as after a rebase or a cherry-pick."
      required: [commit, original, patch_differs]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        original: {$ref: "#/components/schemas/ObjectID"}
        patch_differs: {type: boolean}
    Record:
      type: object
      description: "One entry of the audit log. `author` and `committer` are the pairs that were expected."
      required: [seq, time, kind]
      properties:
        seq: {type: integer, format: int64}
        time: {type: string, format: date-time}
        kind: {$ref: "#/components/schemas/Kind"}
        action: {type: string}
        key: {type: string, description: "The name of the API key that asked."}
        subject: {type: string, description: "The person, pod or job whose ID token stood for that key."}
        digest: {type: string, description: "Of a write through GitHub's API, by which the door knows a repeat."}
        action_id: {type: string, description: "The write that it parks, decides about or makes."}
        run: {type: string}
        requester: {$ref: "#/components/schemas/Principal"}
        steerers: {type: array, items: {$ref: "#/components/schemas/Person"}}
        sender: {$ref: "#/components/schemas/Principal"}
        repo: {type: string}
        repo_id: {type: integer, format: int64}
        branch: {type: string}
        verdict: {$ref: "#/components/schemas/Verdict"}
        code: {type: string}
        reason: {type: string}
        outcome: {type: string, enum: [applied, upstream-refused, not-forwarded, unknown], description: "A write is `unknown` from its verdict until upstream's answer."}
        outcome_reason: {type: string}
        refs: {type: array, items: {$ref: "#/components/schemas/Update"}}
        commits: {type: array, items: {$ref: "#/components/schemas/ObjectID"}, description: "Those judged."}
        author: {$ref: "#/components/schemas/Pair"}
        committer: {$ref: "#/components/schemas/Pair"}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        carried: {type: array, items: {$ref: "#/components/schemas/Carried"}}
        rewritten: {type: array, items: {$ref: "#/components/schemas/Move"}}
        bytes: {type: integer, format: int64, description: "Of a pack or an LFS object."}
        content: {$ref: "#/components/schemas/Content"}
        binding: {$ref: "#/components/schemas/Binding"}
        grants: {$ref: "#/components/schemas/Grants"}
        freeze: {$ref: "#/components/schemas/Freeze"}
        created: {$ref: "#/components/schemas/Run"}
        expires_at: {type: string, format: date-time, description: After a renewal.}
        pull_request: {type: string, description: "Its URL."}
        other_authors:
          type: array
          description: "Each of `commits` whose author is not `author`. Left out of records from format 1."
          items: {$ref: "#/components/schemas/Authored"}
        dropped: {type: array, items: {$ref: "#/components/schemas/Authored"}, description: "Other people's commits that the push took off the branch."}
        sender_name: {type: string, description: "Of an approver."}
        edits: {type: array, items: {type: string, enum: [title, body, ready, draft]}, description: "What a call changed in a pull request."}
        lfs_object: {type: string, description: "Its SHA-256."}
        config: {$ref: "#/components/schemas/ConfigChange"}
        request_id: {type: string, description: "The `X-Request-Id` of the request that caused it."}
        client: {type: string, description: "The IP address that the request's connection came from."}
        forwarded_for: {type: string, description: "The last address in its `X-Forwarded-For`, unchecked."}
    ConfigChange:
      type: object
      description: "A secret, or a value from an environment variable, stands as a mark."
      required: [settings]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/SettingChange"}, description: "Left out if the log has no earlier settings."}
        settings: {type: object, additionalProperties: {type: string}}
    SettingChange:
      type: object
      required: [setting]
      properties:
        setting: {type: string}
        old: {type: string}
        new: {type: string}
    Content:
      type: object
      description: "What a push, or another text for GitHub, held. Paths are escaped, each list is cut at about 100, and no secret's value is here."
      properties:
        paths: {type: array, items: {type: string}, description: "Those that the run's own commits change."}
        more_paths: {type: boolean}
        protected: {type: array, items: {$ref: "#/components/schemas/ProtectedChange"}}
        secrets: {type: array, items: {$ref: "#/components/schemas/SecretFinding"}}
        allowed_secrets: {type: array, items: {$ref: "#/components/schemas/SecretFinding"}, description: "Let through by `allow_secrets`."}
        unscanned: {type: array, items: {$ref: "#/components/schemas/Unscanned"}}
        unscanned_count: {type: integer}
    ProtectedChange:
      type: object
      required: [commit, path]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        path: {type: string}
    SecretID: {type: string, pattern: "^sec_[a-z2-7]{16}$", description: "Names a value, which cannot be guessed from it."}
    SecretFinding:
      type: object
      required: [rule, place]
      properties:
        rule: {type: string}
        id: {$ref: "#/components/schemas/SecretID"}
        commit: {$ref: "#/components/schemas/ObjectID"}
        place: {type: string, enum: [file, file-name, message, header, text, lfs-object, request]}
        path: {type: string}
        line: {type: integer}
        observed: {type: boolean, description: "It would not refuse the push by itself."}
    Unscanned:
      type: object
      required: [commit, path, reason]
      properties:
        commit: {$ref: "#/components/schemas/ObjectID"}
        path: {type: string}
        reason: {type: string, enum: [size, binary, lfs]}
    AuditPage:
      type: object
      required: [records, next_cursor]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        notices: {type: array, items: {type: string}, description: "For a person: what the list may lack, and what was searched if it is empty. Only on a first page."}
        next_cursor: {type: string, description: "Empty on the last page."}
