//! Files, search and a shell for belay pods.
