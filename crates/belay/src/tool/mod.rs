//! Tools: typed functions that a model can call.

mod output;
mod registry;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use belay_call::{Claim, Cx, Keepers, Panic, Strategy, Task};
use belay_model::ToolSpec;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::output::{Excerpt, IntoOutput, Output};
pub(crate) use self::registry::Registry;

/// A tool's arguments: a struct, whose schema and doc comments the model is shown.
pub trait Args: DeserializeOwned + JsonSchema + Send + 'static {}

impl<A: DeserializeOwned + JsonSchema + Send + 'static> Args for A {}

type Make<A> = Box<dyn Fn(A) -> Task<Output> + Send + Sync>;
type Prepare = dyn Fn(&Value) -> Result<(Task<Output>, Claim)> + Send + Sync;

/// A tool whose arguments are `A`.
pub struct Tool<A> {
    spec: ToolSpec,
    make: Make<A>,
    claim: Box<dyn Fn(&A) -> Claim + Send + Sync>,
}

/// A plain tool. It never starts after a cancel, and at a later one it is dropped at its next
/// await. For cleanup that awaits, or work that blocks, see [`Tool`].
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Add {
///     a: i64,
///     b: i64,
/// }
///
/// let add = belay::tool("add", "Add two numbers", |Add { a, b }| async move { Ok(a + b) });
/// ```
pub fn tool<A, T, F>(
    name: &str,
    description: &str,
    run: impl Fn(A) -> F + Send + Sync + 'static,
) -> Tool<A>
where
    A: Args,
    T: IntoOutput,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let run = Arc::new(run);
    Tool::new(name, description, move |args| {
        let run = run.clone();
        Task::plain(async move { run(args).await?.into_output() })
    })
}

impl<A: Args> Tool<A> {
    fn new(
        name: &str,
        description: &str,
        make: impl Fn(A) -> Task<Output> + Send + Sync + 'static,
    ) -> Self {
        let (name, description) = (name.into(), description.into());
        let spec = ToolSpec { name, description, parameters: schema_of::<A>() };
        Self { spec, make: Box::new(make), claim: Box::new(|_| Claim::Free) }
    }

    /// A tool that calls [`Cx::commit`] before its first effect, and stops for itself.
    pub fn cooperative<T, F>(
        name: &str,
        description: &str,
        run: impl Fn(A, Cx) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: IntoOutput,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let run = Arc::new(run);
        Self::new(name, description, move |args| {
            let run = run.clone();
            Task::cooperative(|cx| async move { run(args, cx).await?.into_output() })
        })
    }

    /// A cooperative tool that blocks, on a thread of its own.
    pub fn blocking<T: IntoOutput>(
        name: &str,
        description: &str,
        run: impl Fn(A, Cx) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let run = Arc::new(run);
        Self::new(name, description, move |args| {
            let run = run.clone();
            Task::blocking(move |cx| run(args, cx)?.into_output())
        })
    }

    /// A tool that runs the [`Worker`](belay_call::Worker) of the same name, in a process of its
    /// own.
    pub fn process(name: &str, description: &str, keepers: Keepers) -> Self
    where
        A: Serialize,
    {
        let worker = name.to_owned();
        Self::new(name, description, move |args| Task::process(&keepers, &worker, args))
    }

    fn wrap(self, wrap: impl Fn(&Make<A>, A) -> Task<Output> + Send + Sync + 'static) -> Self {
        let Self { spec, make, claim } = self;
        Self { spec, make: Box::new(move |args| wrap(&make, args)), claim }
    }

    /// Chooses where its calls run.
    #[must_use]
    pub fn strategy(self, strategy: Strategy) -> Self {
        self.wrap(move |make, args| make(args).strategy(strategy))
    }

    /// Interrupts a call that has run for `limit`.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        self.timeout_from(move |_| Some(limit))
    }

    /// As [`timeout`](Self::timeout), with a limit that depends on the call.
    #[must_use]
    pub fn timeout_from(
        self,
        limit: impl Fn(&A) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.wrap(move |make, args| match limit(&args) {
            Some(limit) => make(args).timeout(limit),
            None => make(args),
        })
    }

    /// Runs `hook` once after a call that was interrupted, where the call ran.
    #[must_use]
    pub fn on_interrupt<F>(self, hook: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: Clone,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let hook = Arc::new(hook);
        self.wrap(move |make, args| {
            let hook = hook.clone();
            make(args.clone()).on_interrupt(move || hook(args))
        })
    }

    /// Says what a call touches. Calls of one reply whose claims conflict run in order.
    #[must_use]
    pub fn claims(self, claim: impl Fn(&A) -> Claim + Send + Sync + 'static) -> Self {
        Self { claim: Box::new(claim), ..self }
    }

    /// Shows the model this schema in place of `A`'s, for a tool that is defined at run time.
    #[must_use]
    pub fn schema(mut self, schema: Value) -> Self {
        self.spec.parameters = schema;
        self
    }
}

pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    // Not every provider follows references.
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// A [`Tool`] with any arguments.
#[derive(Clone)]
pub struct AnyTool(Arc<(ToolSpec, Box<Prepare>)>);

impl<A: Args> From<Tool<A>> for AnyTool {
    fn from(Tool { spec, make, claim }: Tool<A>) -> Self {
        let schema = spec.parameters.clone();
        let prepare = move |arguments: &Value| {
            let args: A = serde_path_to_error::deserialize(arguments).map_err(|error| {
                anyhow!("Wrong arguments, so nothing was run: {error}\nTheir schema is: {schema}")
            })?;
            let claim = claim(&args);
            Ok((make(args), claim))
        };
        Self(Arc::new((spec, Box::new(prepare))))
    }
}

impl AnyTool {
    /// The tool as the model sees it.
    pub fn spec(&self) -> &ToolSpec {
        &self.0.0
    }

    /// A call of it, not yet spawned, and what that touches. Fails if the arguments are wrong.
    pub(crate) fn prepare(&self, arguments: &Value) -> Result<(Task<Output>, Claim)> {
        Panic::catch(|| (self.0.1)(arguments))?
    }
}

impl fmt::Debug for AnyTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyTool").field(&self.spec().name).finish()
    }
}
