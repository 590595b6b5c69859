//! What belay keeps for a user: its folders, and the pods in its journal. Nothing here runs a pod.

mod folders;
mod list;
mod store;

pub use self::folders::{Home, fingerprint};
pub use self::list::{Listed, folder_of};
pub use self::store::{Claim, Store, has_gone};
