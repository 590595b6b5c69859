//! Stream replies from language models.
