//! Raw bindings to the C interface through which the `opencsd` crate calls OpenCSD.
