apiVersion: v2
name: gitdoor
description: The git remote for sandboxes in which a model runs git
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
