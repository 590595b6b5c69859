//! What a pod can and cannot do, on scratch files and servers of the tests' own.

mod approvals;
mod cannot;
mod doctor;
mod fetch;
mod rules;
mod shell;
mod stage;
mod stopping;
mod watch;
mod work;
