// test: ferrule-only user events are Ferrule's own
#include "../../examples/pipeline.cu"
