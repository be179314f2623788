# Python with Ferrule and a PTX compiler. The arguments of `docker run` are those of `ferrule`:
#
#   docker build -t ferrule .
#   docker run --rm -v "$PWD:/work" ferrule check -- ./app
FROM rust:1.95-bookworm AS build
COPY . /ferrule
WORKDIR /ferrule
RUN cargo build --release --workspace --locked

FROM python:3.12-slim-bookworm
RUN --mount=from=build,source=/ferrule,target=/ferrule \
    FERRULE_BUILD=/ferrule/target/release python -m pip install --no-cache-dir "/ferrule[ptx]"
WORKDIR /work
ENTRYPOINT ["ferrule"]
CMD ["doctor"]
