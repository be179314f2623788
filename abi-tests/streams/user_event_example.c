// test: ferrule-only user events are Ferrule's own
#include "../../examples/user_event.c"
