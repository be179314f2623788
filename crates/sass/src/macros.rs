//! Shorthand for closures that must be inlined, so that they are compiled for the host's vectors.

/// A closure that is always inlined.
macro_rules! inlined {
    ($closure:expr) => {
        std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

/// Builds a [`Lanes`](crate::lanes::Lanes) from an expression of the lane.
macro_rules! lanes {
    (|$lane:pat_param| $value:expr) => {
        $crate::lanes::Lanes::from_fn(
            #[inline(always)]
            |$lane| $value,
        )
    };
}

/// The meaning of an instruction that is worth vectorising and can fault or change the flow.
macro_rules! vectorised {
    ($builder:expr, |$warp:pat_param, $machine:pat_param| $body:expr) => {
        $builder.simd.specialise(
            #[inline(always)]
            move |$warp, $machine| $body,
        )
    };
}

/// The meaning of an instruction that only reads and writes registers.
macro_rules! compute {
    ($builder:expr, |$registers:ident| $body:expr) => {
        vectorised!($builder, |warp, _| {
            let $registers = &mut warp.registers;
            $body;
            Ok($crate::semantics::Flow::Next)
        })
    };
}

/// Like [`compute`], for a body that suits any `RegisterFile`. Such an instruction can be compiled.
macro_rules! compilable {
    ($builder:expr, |$registers:ident| $body:expr) => {{
        if let Some(mut tracer) = $builder.trace() {
            let $registers = &mut tracer;
            $body;
        }
        compute!($builder, |$registers| $body)
    }};
}
