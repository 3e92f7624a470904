"""Sees what native code and other programs do, with a seccomp filter and a process that answers it."""
