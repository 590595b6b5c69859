//! Foreign programs, each under a keeper: a small subreaper process that holds a lifeline to the
//! host, and ends every descendant when it is told to or the lifeline breaks.

mod child;
mod command;
mod descendants;
mod idle;
mod pool;
mod protocol;
mod serve;

pub use child::{Child, Exit};
pub use command::{Command, Stdio};
pub(crate) use pool::ENTERED;
pub use pool::Keepers;
pub(crate) use protocol::{FLAG, line};
pub(crate) use serve::serve;
