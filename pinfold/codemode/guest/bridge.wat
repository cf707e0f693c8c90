;; The VM's side of the boundary. linker.py joins this to QuickJS, whose functions it calls by name.
;;
;; A JSValue is an i64: a tag in the high half, and a pointer or an integer in the low half.

;; As the engine declares them, with room in the table for our callbacks.
(memory (export "memory") 34)
(table 600 600 funcref)
(global $stack_pointer (mut i32) (i32.const 2209744))
(global $memory_base i32 (i32.const 0))

(elem (i32.const 588) $emit $halt $call_site $compile $encode_utf8 $decode_utf8 $track_rejection)
(global $FIRST_NATIVE i32 (i32.const 588))
(global $NATIVES i32 (i32.const 6))  ;; the parameters of the prelude, in order
(global $TRACK_REJECTION i32 (i32.const 594))

(global $UNDEFINED i64 (i64.const 0x3_0000_0000))
(global $EXCEPTION i64 (i64.const 0x6_0000_0000))
(global $FALSE i64 (i64.const 0x1_0000_0000))
(global $STRING i64 (i64.const 0xfffffff9_0000_0000))
(global $JS_STACK_BYTES i32 (i32.const 1572864))  ;; of the 2 MiB that the engine has

;; The engine leaves its first KiB unused. These addresses are shared with vm.py:
(global $WALL_CLOCK i32 (i32.const 16))      ;; f64, seconds
(global $STEADY_CLOCK i32 (i32.const 24))    ;; f64, seconds since the VM was made
(global $BATCH i32 (i32.const 32))           ;; JSON for `step`, which ends in a NUL
(global $BATCH_BYTES i32 (i32.const 36))
(global $OUTBOX i32 (i32.const 40))
(global $OUTBOX_COUNT i32 (i32.const 44))
(global $NEW_STRING i32 (i32.const 48))      ;; in: length, and 1 << 31 if UTF-16; out: address
(global $OUT_OF_MEMORY i32 (i32.const 52))
(global $SMALL_BATCHES i32 (i32.const 56))   ;; a buffer of 32 KiB
(global $RANDOM_STATE i32 (i32.const 60))    ;; the address of Math.random's state
;; And these are ours. They are not wasm globals, since only memory goes into the snapshot.
(global $RUNTIME i32 (i32.const 64))
(global $CONTEXT i32 (i32.const 68))
(global $ARGV i32 (i32.const 72))            ;; for `receive`: the batch, then its large strings
(global $STRINGS i32 (i32.const 76))
(global $OUTBOX_CAPACITY i32 (i32.const 80))
(global $HEAP_END i32 (i32.const 84))
(global $RECEIVE i32 (i32.const 88))         ;; i64, and so are the next two
(global $IDLE i32 (i32.const 96))
(global $TRACK i32 (i32.const 104))
(global $SCRATCH i32 (i32.const 112))
(global $EMPTY_NAME i32 (i32.const 120))

(global $MAX_STRINGS i32 (i32.const 2048))
(global $MESSAGE_BYTES i32 (i32.const 20))   ;; kind, number, characters, length, JSString

(func $ctx (result i32) (i32.load (global.get $CONTEXT)))

(func $free_value (param $value i64) (call $JS_FreeValue (call $ctx) (local.get $value)))

(func $argument (param $index i32) (result i32)
  (i32.add (i32.load (global.get $ARGV)) (i32.shl (local.get $index) (i32.const 3))))

;; Where a JSString's characters are: after its header, or in the string that it is a slice of.
(func $characters (param $string i32) (result i32)
  (if (result i32) (i32.and (i32.load offset=4 (local.get $string)) (i32.const 0x1000_0000))
    (then (i32.add (i32.load offset=16 (local.get $string))
                   (i32.add (i32.load offset=20 (local.get $string)) (i32.const 16))))
    (else (i32.add (local.get $string) (i32.const 16)))))

;; ---- All that the engine knows of the world: an empty environment and the time ----

(func $replace.__wasi_environ_sizes_get (param $count i32) (param $bytes i32) (result i32)
  (i32.store (local.get $count) (i32.const 0))
  (i32.store (local.get $bytes) (i32.const 0))
  (i32.const 0))

(func $replace.__wasi_clock_time_get (param $clock i32) (param i64) (param $out i32) (result i32)
  (i64.store (local.get $out) (i64.trunc_sat_f64_u (f64.mul (f64.const 1e9)
    (f64.load (select (global.get $STEADY_CLOCK) (global.get $WALL_CLOCK) (local.get $clock))))))
  (i32.const 0))

;; ---- Memory ----

;; The end, with no way to catch it: short of memory, QuickJS may throw null or lose a rejection.
(func $out_of_memory
  (i32.store (global.get $OUT_OF_MEMORY) (i32.const 1))
  unreachable)

(func $allocated (param $pointer i32) (result i32)
  (if (i32.eqz (local.get $pointer)) (then (call $out_of_memory)))
  (local.get $pointer))

;; Each growth is a system call, so grow by a quarter more than is needed while that fits.
(func $replace.sbrk (param $bytes i32) (result i32)
  (local $start i32) (local $missing i32)
  (if (i32.eqz (i32.load (global.get $HEAP_END)))
    (then (i32.store (global.get $HEAP_END) (i32.shl (memory.size) (i32.const 16)))))
  (local.set $start (i32.load (global.get $HEAP_END)))
  (local.set $missing
    (i32.sub (i32.add (i32.shr_u (local.get $start) (i32.const 16))
                      (i32.shr_u (local.get $bytes) (i32.const 16)))
             (memory.size)))
  (block $grown
    (br_if $grown (i32.le_s (local.get $missing) (i32.const 0)))
    (br_if $grown (i32.ne (i32.const -1)
      (memory.grow (i32.add (local.get $missing) (i32.shr_u (memory.size) (i32.const 2))))))
    (br_if $grown (i32.ne (i32.const -1) (memory.grow (local.get $missing))))
    (call $out_of_memory))
  (i32.store (global.get $HEAP_END) (i32.add (local.get $start) (local.get $bytes)))
  (local.get $start))

;; One `memory.copy` or `memory.fill` cannot be interrupted, and takes a millisecond for each MiB
;; of new memory. linker.py turns the engine's into calls of these two, which work in pieces.
(global $PIECE i32 (i32.const 0x4_0000))

(func $memory.copy (param $to i32) (param $from i32) (param $size i32)
  (if (i32.gt_u (local.get $size) (global.get $PIECE))
    (then (loop $next
      (local.set $size (i32.sub (local.get $size) (global.get $PIECE)))
      (if (i32.gt_u (local.get $to) (local.get $from))  ;; then from the end, as they may overlap
        (then (memory.copy (i32.add (local.get $to) (local.get $size))
                           (i32.add (local.get $from) (local.get $size)) (global.get $PIECE)))
        (else (memory.copy (local.get $to) (local.get $from) (global.get $PIECE))
              (local.set $to (i32.add (local.get $to) (global.get $PIECE)))
              (local.set $from (i32.add (local.get $from) (global.get $PIECE)))))
      (br_if $next (i32.gt_u (local.get $size) (global.get $PIECE))))))
  (memory.copy (local.get $to) (local.get $from) (local.get $size)))

(func $memory.fill (param $to i32) (param $byte i32) (param $size i32)
  (if (i32.gt_u (local.get $size) (global.get $PIECE))
    (then (loop $next
      (local.set $size (i32.sub (local.get $size) (global.get $PIECE)))
      (memory.fill (i32.add (local.get $to) (local.get $size)) (local.get $byte) (global.get $PIECE))
      (br_if $next (i32.gt_u (local.get $size) (global.get $PIECE))))))
  (memory.fill (local.get $to) (local.get $byte) (local.get $size)))

;; ---- Functions that the prelude calls. Each takes (context, this, argc, argv) ----

;; The host may look at the outbox wherever it stops us, so the new one is whole before it is used.
(func $grow_outbox
  (local $old i32) (local $new i32) (local $capacity i32)
  (local.set $old (i32.load (global.get $OUTBOX)))
  (local.set $capacity
    (i32.add (i32.shl (i32.load (global.get $OUTBOX_CAPACITY)) (i32.const 1)) (i32.const 128)))
  (local.set $new
    (call $allocated (call $malloc (i32.mul (local.get $capacity) (global.get $MESSAGE_BYTES)))))
  (memory.copy (local.get $new) (local.get $old)
    (i32.mul (i32.load (global.get $OUTBOX_COUNT)) (global.get $MESSAGE_BYTES)))
  (i32.store (global.get $OUTBOX) (local.get $new))
  (i32.store (global.get $OUTBOX_CAPACITY) (local.get $capacity))
  (call $free (local.get $old)))

(func $message (param $index i32) (result i32)
  (i32.add (i32.load (global.get $OUTBOX)) (i32.mul (local.get $index) (global.get $MESSAGE_BYTES))))

;; emit(kind, number, text): the host reads the text where it lies, even if we never return.
(func $emit (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
  (local $text i64) (local $string i32) (local $count i32) (local $message i32)
  (local.set $text
    (call $JS_ToStringInternal (local.get $ctx) (i64.load offset=16 (local.get $argv)) (i32.const 0)))
  (if (i64.eq (local.get $text) (global.get $EXCEPTION)) (then (return (local.get $text))))
  (local.set $string (i32.wrap_i64 (local.get $text)))
  (local.set $count (i32.load (global.get $OUTBOX_COUNT)))
  (if (i32.eq (local.get $count) (i32.load (global.get $OUTBOX_CAPACITY))) (then (call $grow_outbox)))
  (local.set $message (call $message (local.get $count)))
  (i32.store (local.get $message) (i32.load (local.get $argv)))
  (i32.store offset=4 (local.get $message) (i32.load offset=8 (local.get $argv)))
  (i32.store offset=8 (local.get $message) (call $characters (local.get $string)))
  (i32.store offset=12 (local.get $message) (i32.load (local.get $string)))
  (i32.store offset=16 (local.get $message) (local.get $string))
  (i32.store (global.get $OUTBOX_COUNT) (i32.add (local.get $count) (i32.const 1)))
  (global.get $UNDEFINED))

(func $empty_outbox
  (local $count i32)
  (loop $next
    (if (local.tee $count (i32.load (global.get $OUTBOX_COUNT)))
      (then
        (local.set $count (i32.sub (local.get $count) (i32.const 1)))
        (i32.store (global.get $OUTBOX_COUNT) (local.get $count))
        (call $free_value
          (i64.or (global.get $STRING) (i64.load32_u offset=16 (call $message (local.get $count)))))
        (br $next)))))

;; halt(): no `catch` or `finally` runs after this.
(func $halt (param i32 i64 i32 i32) (result i64) unreachable)

;; callSite(): a hash of where each of the innermost functions is in its bytecode. Reading these
;; few words costs far less than making an Error for its stack.
(func $call_site (param i32 i64 i32 i32) (result i64)
  (local $frame i32) (local $hash i32) (local $depth i32)
  (local.set $frame (i32.load offset=652 (i32.load (global.get $RUNTIME))))
  (loop $outward
    ;; Class 12 is a C function, which has no bytecode.
    (if (i32.ne (i32.load16_u offset=10 (i32.load offset=8 (local.get $frame))) (i32.const 12))
      (then (local.set $hash (i32.mul (i32.const 0x9e3779b1)
        (i32.xor (i32.rotl (local.get $hash) (i32.const 15)) (i32.load offset=28 (local.get $frame)))))))
    (local.set $frame (i32.load (local.get $frame)))
    (local.set $depth (i32.add (local.get $depth) (i32.const 1)))
    (br_if $outward (i32.and (i32.ne (local.get $frame) (i32.const 0))
                             (i32.lt_u (local.get $depth) (i32.const 12)))))
  (i64.extend_i32_u (i32.shr_u (local.get $hash) (i32.const 1))))

;; compile(source, fileName). It runs once, so its C strings go when the VM does.
(func $compile (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
  (call $JS_Eval (local.get $ctx)
    (call $c_string (i64.load (local.get $argv)))
    (i32.load (global.get $SCRATCH))
    (call $c_string (i64.load offset=8 (local.get $argv)))
    (i32.const 0)))

;; A string as UTF-8. Its size in bytes is left at $SCRATCH.
(func $c_string (param $text i64) (result i32)
  (call $allocated
    (call $JS_ToCStringLen2 (call $ctx) (global.get $SCRATCH) (local.get $text) (i32.const 0))))

;; ---- Calls into the prelude ----

;; The prelude's entry points throw only if the engine is broken, so that ends the VM.
(func $call_prelude (param $function i32) (param $argc i32) (param $argv i32)
  (if (i64.eq (global.get $EXCEPTION)
        (call $JS_Call (call $ctx) (i64.load (local.get $function)) (global.get $UNDEFINED)
          (local.get $argc) (local.get $argv)))
    (then unreachable)))

;; A promise may be rejected because the stack is full, so the prelude is lent a little more.
(func $track_rejection (param i32) (param $promise i64) (param $reason i64) (param $handled i32) (param i32)
  (local $argv i32)
  (global.set $stack_pointer (local.tee $argv (i32.sub (global.get $stack_pointer) (i32.const 32))))
  (i64.store (local.get $argv) (local.get $promise))
  (i64.store offset=8 (local.get $argv) (local.get $reason))
  (i64.store offset=16 (local.get $argv)
    (i64.or (global.get $FALSE) (i64.extend_i32_u (local.get $handled))))
  (call $limit_stack (i32.add (global.get $JS_STACK_BYTES) (i32.const 65536)))
  (call $call_prelude (global.get $TRACK) (i32.const 3) (local.get $argv))
  (call $limit_stack (global.get $JS_STACK_BYTES))
  (global.set $stack_pointer (i32.add (local.get $argv) (i32.const 32))))

(func $limit_stack (param $bytes i32)
  (call $JS_SetMaxStackSize (i32.load (global.get $RUNTIME)) (local.get $bytes)))

;; ---- Exports ----

;; Make a string for the next `step`. The host writes the characters straight into it.
(func (export "new_string")
  (local $length i32) (local $wide i32) (local $string i32) (local $count i32)
  (local.set $length (i32.and (i32.load (global.get $NEW_STRING)) (i32.const 0x7fff_ffff)))
  (local.set $wide (i32.shr_u (i32.load (global.get $NEW_STRING)) (i32.const 31)))
  (local.set $count (i32.add (i32.load (global.get $STRINGS)) (i32.const 1)))
  (if (i32.ge_u (local.get $count) (global.get $MAX_STRINGS)) (then unreachable))
  (if (i32.ge_u (local.get $length) (i32.const 0x4000_0000)) (then (call $out_of_memory)))
  (local.set $string
    (call $allocated (call $js_alloc_string (call $ctx) (local.get $length) (local.get $wide))))
  (if (i32.eqz (local.get $wide))
    (then (i32.store8 offset=16 (i32.add (local.get $string) (local.get $length)) (i32.const 0))))
  (i64.store (call $argument (local.get $count))
    (i64.or (global.get $STRING) (i64.extend_i32_u (local.get $string))))
  (i32.store (global.get $STRINGS) (local.get $count))
  (i32.store (global.get $NEW_STRING) (call $characters (local.get $string))))

(func $free_arguments
  (local $index i32)
  (loop $next
    (call $free_value (i64.load (call $argument (local.get $index))))
    (local.set $index (i32.add (local.get $index) (i32.const 1)))
    (br_if $next (i32.le_u (local.get $index) (i32.load (global.get $STRINGS)))))
  (i32.store (global.get $STRINGS) (i32.const 0)))

;; Deliver a batch, and run the script until it can only wait. $BATCH_BYTES turns 0 once the
;; messages of the last step are gone, which tells the host that those it now finds are new.
(func (export "step")
  (local $batch i64) (local $ran i32) (local $bytes i32)
  (call $empty_outbox)
  (local.set $bytes (i32.load (global.get $BATCH_BYTES)))
  (i32.store (global.get $BATCH_BYTES) (i32.const 0))
  (local.set $batch
    (call $JS_ParseJSON (call $ctx) (i32.load (global.get $BATCH)) (local.get $bytes)
      (global.get $EMPTY_NAME)))
  (if (i64.eq (local.get $batch) (global.get $EXCEPTION)) (then unreachable))
  (i64.store (call $argument (i32.const 0)) (local.get $batch))
  (call $call_prelude (global.get $RECEIVE)
    (i32.add (i32.load (global.get $STRINGS)) (i32.const 1)) (call $argument (i32.const 0)))
  (call $free_arguments)
  (loop $jobs
    (local.set $ran (call $JS_ExecutePendingJob (i32.load (global.get $RUNTIME)) (global.get $SCRATCH)))
    (br_if $jobs (i32.gt_s (local.get $ran) (i32.const 0))))
  ;; A job that throws, as a `queueMicrotask` callback may, fails the script.
  (if (local.get $ran)
    (then
      (i64.store (call $argument (i32.const 0)) (i64.or (global.get $FALSE) (i64.const 1)))
      (i64.store (call $argument (i32.const 1)) (call $JS_GetException (call $ctx)))))
  (call $call_prelude (global.get $IDLE) (select (i32.const 2) (i32.const 0) (local.get $ran))
    (call $argument (i32.const 0))))

;; The last two run once, before the snapshot. A context made this way has no `std`, `os` or
;; module loader.
(func (export "create_context")
  (call $_initialize)
  (i32.store (global.get $RUNTIME) (call $JS_NewRuntime))
  (call $limit_stack (global.get $JS_STACK_BYTES))
  (i32.store (global.get $CONTEXT) (call $JS_NewContext (i32.load (global.get $RUNTIME))))
  (i32.store (global.get $RANDOM_STATE) (i32.add (call $ctx) (i32.const 280)))
  (i32.store (global.get $ARGV) (call $malloc (i32.shl (global.get $MAX_STRINGS) (i32.const 3))))
  (i32.store (global.get $SMALL_BATCHES) (call $malloc (i32.const 32768)))
  (call $grow_outbox))

;; The one new string is a function of our natives that returns [receive, idle, track].
(func (export "run_prelude")
  (local $prelude i64) (local $entries i64) (local $index i32) (local $source i32)
  (local.set $source (call $c_string (i64.load (call $argument (i32.const 1)))))
  (local.set $prelude
    (call $JS_Eval (call $ctx) (local.get $source) (i32.load (global.get $SCRATCH))
      (global.get $EMPTY_NAME) (i32.const 0)))
  (call $JS_FreeCString (call $ctx) (local.get $source))
  (call $free_value (i64.load (call $argument (i32.const 1))))
  (i32.store (global.get $STRINGS) (i32.const 0))
  (loop $natives
    (i64.store (call $argument (local.get $index))
      (call $JS_NewCFunction2 (call $ctx) (i32.add (global.get $FIRST_NATIVE) (local.get $index))
        (global.get $EMPTY_NAME) (i32.const 4) (i32.const 0) (i32.const 0)))
    (local.set $index (i32.add (local.get $index) (i32.const 1)))
    (br_if $natives (i32.lt_u (local.get $index) (global.get $NATIVES))))
  (local.set $entries
    (call $JS_Call (call $ctx) (local.get $prelude) (global.get $UNDEFINED)
      (global.get $NATIVES) (call $argument (i32.const 0))))
  (if (i64.eq (local.get $entries) (global.get $EXCEPTION)) (then unreachable))
  (i64.store (global.get $RECEIVE) (call $JS_GetPropertyInt64 (call $ctx) (local.get $entries) (i64.const 0)))
  (i64.store (global.get $IDLE) (call $JS_GetPropertyInt64 (call $ctx) (local.get $entries) (i64.const 1)))
  (i64.store (global.get $TRACK) (call $JS_GetPropertyInt64 (call $ctx) (local.get $entries) (i64.const 2)))
  (call $JS_SetHostPromiseRejectionTracker
    (i32.load (global.get $RUNTIME)) (global.get $TRACK_REJECTION) (i32.const 0))
  (call $JS_RunGC (i32.load (global.get $RUNTIME)))
  ;; The heap size for the first collection of cycles, which would copy every page of the snapshot.
  (i32.store offset=624 (i32.load (global.get $RUNTIME)) (i32.const 0x20_0000)))
