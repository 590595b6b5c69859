//! Foreign programs, each under a keeper: a small subreaper process that holds a lifeline to the
//! host, and ends every descendant when it is told to or the lifeline breaks.

mod child;
mod descendants;
mod pool;
mod protocol;
mod serve;

pub use child::{Child, Exit};
pub use pool::{Keepers, Stdio};
pub use protocol::Command;
pub(crate) use protocol::line;
pub(crate) use serve::serve;
