name: gitdoor agent
description: Run an agent on a comment, confined and behind your door, and open a draft in the commenter's name.

inputs:
  door:
    description: The door's public_url.
    required: true
  command:
    description: The agent and its flags, as plain words. It gets the comment on its standard input.
    required: true
  flags:
    description: More flags of gitdoor agent, as plain words, such as --env NPM_TOKEN.
    default: ""

runs:
  using: composite
  steps:
    - name: Install gitdoor and bubblewrap
      shell: bash
      working-directory: ${{ github.action_path }}/../..
      run: |
        sudo apt-get install -y -qq bubblewrap
        sudo sysctl -qe kernel.apparmor_restrict_unprivileged_userns=0
        GOBIN=$RUNNER_TEMP/gitdoor GOTOOLCHAIN=auto go install ./cmd/gitdoor ./cmd/gitdoor-sandbox
        echo "$RUNNER_TEMP/gitdoor" >>"$GITHUB_PATH"

    - name: Run the agent
      shell: bash
      env:
        DOOR: ${{ inputs.door }}
        COMMAND: ${{ inputs.command }}
        FLAGS: ${{ inputs.flags }}
        ISSUE: ${{ github.event.issue.number }}
        COMMENT: ${{ github.event.comment.body }}
      run: |
        read -ra command <<<"$COMMAND"
        read -ra flags <<<"$FLAGS"
        # Nothing that the agent prints may be taken for a command to the runner.
        pause=$(cat /proc/sys/kernel/random/uuid)
        echo "::stop-commands::$pause"
        trap 'echo "::$pause::"' EXIT
        gitdoor agent --door "$DOOR" --issue "$ISSUE" "${flags[@]}" -- "${command[@]}" \
          < <(echo "This is a comment on #$ISSUE, which you can read with gh. Do as it asks, and push."; printenv COMMENT)
