//! Values, records, randomness and errors for Feedmill.
