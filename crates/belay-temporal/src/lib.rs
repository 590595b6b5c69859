//! Runs belay's pods on a fleet. Temporal places them and fails them over, and PostgreSQL holds
//! their journals and carries their methods and events.
//!
//! | Feature | Gives |
//! |---|---|
//! | `postgres` | `Postgres`, a journal that is also useful alone |
//! | `cluster` | that, `Worker` to host pods, and `Cluster` to reach them |

#[cfg(feature = "cluster")]
mod bell;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod order;
#[cfg(feature = "cluster")]
mod pieces;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "cluster")]
mod worker;
#[cfg(feature = "cluster")]
mod workflow;

#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "cluster")]
pub use {
    cluster::Cluster,
    temporalio_client as temporal,
    worker::{Opening, Worker},
};

#[cfg(feature = "postgres")]
type Result<T = (), E = belay::Error> = std::result::Result<T, E>;
