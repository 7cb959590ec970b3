//! The sessions of the console.
