"""The commands as functions. Each imports what it needs, so that `import torchport` stays quick."""
