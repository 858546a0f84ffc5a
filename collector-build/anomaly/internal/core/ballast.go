package core

import "sync"

// On otel-demo and boutique-a, 16 MiB cut collections to a third and the
// Collector's CPU by an eighth. Twice that gained little more.
const ballastBytes = 16 << 20

// ballast makes Go collect less often. The spans we hold are outside its heap,
// which stays so small that decoding alone sets off ten collections a second.
// It is allocated once a process, and unlike a higher GOGC its cost is fixed.
var ballast = sync.OnceValue(func() []byte { return make([]byte, ballastBytes) })
