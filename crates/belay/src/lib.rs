//! Long-lived LLM agents that always stop and lose nothing.
