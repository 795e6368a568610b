"""Clones, or commits and pushes, with libgit2 in the current directory."""

import os
import sys

import pygit2


class Callbacks(pygit2.RemoteCallbacks):
    refused = False

    def credentials(self, url, username, allowed):
        return pygit2.UserPass("x", os.environ["GITDOOR_TOKEN"])

    def sideband_progress(self, text):
        print(text)

    def push_update_reference(self, ref, message):
        if message:
            print(ref, message)
            self.refused = True


callbacks = Callbacks()
if sys.argv[1] == "clone":
    pygit2.clone_repository(sys.argv[2], ".", callbacks=callbacks)
else:
    name, email, ref = sys.argv[2:]
    repo = pygit2.Repository(".")
    repo.index.add_all()
    repo.index.write()
    committer = pygit2.Signature(os.environ["GIT_COMMITTER_NAME"], os.environ["GIT_COMMITTER_EMAIL"])
    repo.create_commit("HEAD", pygit2.Signature(name, email), committer, "Work", repo.index.write_tree(), [repo.head.target])
    repo.remotes["origin"].push([f"{repo.head.name}:{ref}"], callbacks=callbacks)
sys.exit(callbacks.refused)
