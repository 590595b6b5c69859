//! What a pod can and cannot do, on scratch files and servers of the tests' own.

mod cannot;
mod stage;
mod work;
