//! Recordings and reports as files and text.
