"""The rules, a file each. They import their kernels on use, so that ``--help`` stays quick."""
