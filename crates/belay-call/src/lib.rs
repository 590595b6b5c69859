//! Run a call so that it can be interrupted exactly.
