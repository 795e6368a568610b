# Copy this to .github/workflows/agent.yml. docs/actions.md has the door's side.
name: agent

on:
  issue_comment:
    types: [created]

# The job can prove who asked, and nothing else. The door checks that they may write.
permissions:
  id-token: write

jobs:
  agent:
    if: startsWith(github.event.comment.body, '@agent ') && github.event.comment.user.type == 'User'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - run: npm install --global @anthropic-ai/claude-code@2.1.358
      - uses: gitdoor/gitdoor/deploy/action@main # pin a commit
        with:
          door: https://gitdoor.example.com
          command: claude -p --permission-mode bypassPermissions
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
