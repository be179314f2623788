//! `#[entry]`: exports a Rust function of the driver as C entry points.
//!
//! ```text
//! #[entry(cuStreamQuery_ptsz, in_host_function)]
//! fn cuStreamQuery(stream: StreamArg) -> Result<()> { ... }
//! ```
//!
//! The function is exported under its own name and under each name in the attribute. The exports
//! go through `api::call`, which checks the driver's state, stops panics and makes the `CUresult`.
//! Two words in the attribute relax that check: `before_init` and `in_host_function`.
//!
//! Under a name that ends in `_ptsz` or `_ptds`, a null `StreamArg` means the per-thread stream.
//! A parameter of type `DefaultStream` is not part of the C signature: it says what null means
//! under the name that was called.

use proc_macro::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{FnArg, Ident, ItemFn, Token, Type, parse_macro_input};

#[proc_macro_attribute]
pub fn entry(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let words = parse_macro_input!(attribute with Punctuated::<Ident, Token![,]>::parse_terminated);
    let function = parse_macro_input!(item as ItemFn);
    let name = &function.sig.ident;

    let mut permit = quote!(Initialized);
    let mut symbols = vec![name];
    for word in &words {
        match word.to_string().as_str() {
            "before_init" => permit = quote!(Always),
            "in_host_function" => permit = quote!(InHostFunction),
            _ => symbols.push(word),
        }
    }

    let exports = symbols.into_iter().map(|symbol| {
        let symbol = symbol.to_string();
        let default = if symbol.ends_with("_ptsz") || symbol.ends_with("_ptds") {
            quote!(crate::api::DefaultStream::PerThread)
        } else {
            quote!(crate::api::DefaultStream::Legacy)
        };
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (index, input) in function.sig.inputs.iter().enumerate() {
            let FnArg::Typed(input) = input else { continue };
            let (parameter, ty) = (format_ident!("argument{index}"), &input.ty);
            if is_named(ty, "DefaultStream") {
                arguments.push(default.clone());
                continue;
            }
            parameters.push(quote!(#parameter: #ty));
            arguments.push(if is_named(ty, "StreamArg") {
                quote!(#parameter.or_default(#default))
            } else {
                quote!(#parameter)
            });
        }
        quote! {
            const _: () = {
                #[unsafe(export_name = #symbol)]
                extern "C" fn export(#(#parameters),*) -> u32 {
                    crate::api::call(#symbol, crate::api::Permit::#permit, || #name(#(#arguments),*))
                }
            };
        }
    });

    quote! {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        #function
        #(#exports)*
    }
    .into()
}

fn is_named(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.is_ident(name))
}
