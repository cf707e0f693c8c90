;; Loops over text that would crawl in JavaScript, or do in the engine's own plain C.

;; ---- UTF-8, for TextEncoder and TextDecoder ----

;; encodeUtf8(wellFormedText) -> Uint8Array
(func $encode_utf8 (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
  (local $utf8 i32)
  (local.set $utf8 (call $c_string (i64.load (local.get $argv))))
  (call $JS_NewUint8ArrayCopy (local.get $ctx) (local.get $utf8) (i32.load (global.get $SCRATCH)))
  (call $JS_FreeCString (local.get $ctx) (local.get $utf8)))

;; The size of the character at $at; or, negated, of the bytes that one U+FFFD stands for.
(func $character_bytes (param $at i32) (param $end i32) (result i32)
  (local $lead i32) (local $size i32) (local $seen i32) (local $low i32) (local $high i32) (local $byte i32)
  (local.set $lead (i32.load8_u (local.get $at)))
  (if (i32.lt_u (local.get $lead) (i32.const 0x80)) (then (return (i32.const 1))))
  (if (i32.gt_u (i32.sub (local.get $lead) (i32.const 0xc2)) (i32.const 0x32))
    (then (return (i32.const -1))))
  (local.set $size (i32.clz (i32.shl (i32.xor (local.get $lead) (i32.const 0xff)) (i32.const 24))))
  ;; The range of the second byte rules out overlong forms, surrogates and all past U+10FFFF.
  (local.set $low
    (select (i32.const 0xa0)
      (select (i32.const 0x90) (i32.const 0x80) (i32.eq (local.get $lead) (i32.const 0xf0)))
      (i32.eq (local.get $lead) (i32.const 0xe0))))
  (local.set $high
    (select (i32.const 0x9f)
      (select (i32.const 0x8f) (i32.const 0xbf) (i32.eq (local.get $lead) (i32.const 0xf4)))
      (i32.eq (local.get $lead) (i32.const 0xed))))
  (local.set $seen (i32.const 1))
  (block $invalid
    (loop $next
      (br_if $invalid (i32.eq (i32.add (local.get $at) (local.get $seen)) (local.get $end)))
      (local.set $byte (i32.load8_u (i32.add (local.get $at) (local.get $seen))))
      (br_if $invalid (i32.lt_u (local.get $byte) (local.get $low)))
      (br_if $invalid (i32.gt_u (local.get $byte) (local.get $high)))
      (local.set $low (i32.const 0x80))
      (local.set $high (i32.const 0xbf))
      (local.set $seen (i32.add (local.get $seen) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $seen) (local.get $size))))
    (return (local.get $size)))
  (i32.sub (i32.const 0) (local.get $seen)))

;; Copy bytes as valid UTF-8 and return the size, or -1 if any were invalid and that is $fatal.
;; With $out 0, only measure.
(func $repair_utf8 (param $at i32) (param $end i32) (param $out i32) (param $fatal i32) (result i32)
  (local $size i32) (local $written i32) (local $character i32)
  (loop $next
    (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (local.get $written))))
    (local.set $size (call $character_bytes (local.get $at) (local.get $end)))
    (if (i32.gt_s (local.get $size) (i32.const 0))
      (then
        (local.set $character (i32.load (local.get $at)))
        (local.set $at (i32.add (local.get $at) (local.get $size))))
      (else
        (if (local.get $fatal) (then (return (i32.const -1))))
        (local.set $character (i32.const 0xbdbfef))
        (local.set $at (i32.sub (local.get $at) (local.get $size)))
        (local.set $size (i32.const 3))))
    (if (local.get $out)
      (then (i32.store (i32.add (local.get $out) (local.get $written)) (local.get $character))))
    (local.set $written (i32.add (local.get $written) (local.get $size)))
    (br $next))
  unreachable)

;; decodeUtf8(arrayBuffer, start, end, fatal) -> string, or undefined after a fatal error
(func $decode_utf8 (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
  (local $buffer i32) (local $start i32) (local $end i32) (local $size i32) (local $copy i32)
  (local.set $buffer (call $JS_GetArrayBuffer (local.get $ctx) (global.get $SCRATCH) (i64.load (local.get $argv))))
  (if (i32.eqz (local.get $buffer)) (then (return (global.get $EXCEPTION))))
  (local.set $start (i32.load offset=8 (local.get $argv)))
  (local.set $end (i32.load offset=16 (local.get $argv)))
  (if (i32.or (i32.gt_u (local.get $start) (local.get $end))
              (i32.gt_u (local.get $end) (i32.load (global.get $SCRATCH))))
    (then (return (global.get $UNDEFINED))))
  (local.set $start (i32.add (local.get $buffer) (local.get $start)))
  (local.set $end (i32.add (local.get $buffer) (local.get $end)))
  (local.set $size (call $repair_utf8 (local.get $start) (local.get $end) (i32.const 0) (i32.const 1)))
  (if (i32.ge_s (local.get $size) (i32.const 0))
    (then (return (call $JS_NewStringLen (local.get $ctx) (local.get $start) (local.get $size)))))
  (if (i32.load offset=24 (local.get $argv)) (then (return (global.get $UNDEFINED))))
  (local.set $size (call $repair_utf8 (local.get $start) (local.get $end) (i32.const 0) (i32.const 0)))
  (local.set $copy (call $allocated (call $malloc (i32.add (local.get $size) (i32.const 4)))))
  (call $JS_NewStringLen (local.get $ctx) (local.get $copy)
    (call $repair_utf8 (local.get $start) (local.get $end) (local.get $copy) (i32.const 0)))
  (call $free (local.get $copy)))

;; ---- JSON.stringify ----

(func $original.js_json_to_str (param i32 i32 i64 i64) (result i32) unreachable)

;; Its check for cycles is quadratic in the depth, and its frames are so small that it would work
;; for a minute before the stack ran out. With larger frames it stops at about 2,000 levels.
(func $replace.js_json_to_str (param i32 i32 i64 i64) (result i32)
  (global.set $stack_pointer (i32.sub (global.get $stack_pointer) (i32.const 768)))
  (call $original.js_json_to_str (local.get 0) (local.get 1) (local.get 2) (local.get 3))
  (global.set $stack_pointer (i32.add (global.get $stack_pointer) (i32.const 768))))

;; The ASCII of a unit's escape, first character lowest: two characters, or the six of \uXXXX.
(func $escape (param $unit i32) (result i64)
  (local $digits i64) (local $digit i32)
  (if (i32.or (i32.eq (local.get $unit) (i32.const 0x22)) (i32.eq (local.get $unit) (i32.const 0x5c)))
    (then (return (i64.extend_i32_u (i32.or (i32.const 0x5c) (i32.shl (local.get $unit) (i32.const 8)))))))
  (if (i32.and (i32.lt_u (i32.sub (local.get $unit) (i32.const 8)) (i32.const 6))
               (i32.ne (local.get $unit) (i32.const 11)))
    (then (return (i64.or (i64.const 0x5c) (i64.and (i64.const 0xff00)
      (i64.shr_u (i64.const 0x72_66_00_6e_74_62_00)  ;; the letters for 13 down to 8: r f - n t b
        (i64.extend_i32_u (i32.shl (i32.sub (local.get $unit) (i32.const 8)) (i32.const 3)))))))))
  (loop $next
    (local.set $digit (i32.and (local.get $unit) (i32.const 15)))
    (local.set $unit (i32.shr_u (local.get $unit) (i32.const 4)))
    (local.set $digits (i64.or (i64.shl (local.get $digits) (i64.const 8))
      (i64.extend_i32_u (i32.add (local.get $digit)
        (select (i32.const 0x30) (i32.const 0x57) (i32.lt_u (local.get $digit) (i32.const 10)))))))
    (br_if $next (i64.lt_u (local.get $digits) (i64.const 0x100_0000))))
  (i64.or (i64.const 0x755c) (i64.shl (local.get $digits) (i64.const 16))))

;; Copy a JSString's characters with their escapes, and return the size in bytes. With $out 0, only
;; measure. It reads and writes up to 16 bytes past the end; the heap always has that many more.
(func $copy_escaped (param $string i32) (param $out i32) (result i32)
  (local $wide i32) (local $at i32) (local $end i32) (local $written i32) (local $block v128)
  (local $suspects i32) (local $plain i32) (local $escape i64)
  (local.set $wide (i32.shr_u (i32.load (local.get $string)) (i32.const 31)))
  (local.set $at (call $characters (local.get $string)))
  (local.set $end (i32.add (local.get $at)
    (i32.shl (i32.and (i32.load (local.get $string)) (i32.const 0x7fff_ffff)) (local.get $wide))))
  (loop $next
    (if (i32.ge_u (local.get $written) (i32.const 0x3fff_ff00)) (then (call $out_of_memory)))
    (local.set $block (v128.load (local.get $at)))
    (if (local.get $out) (then (v128.store (i32.add (local.get $out) (local.get $written)) (local.get $block))))
    ;; A bit for each unit that is a quote, a backslash, a control or a surrogate.
    (local.set $suspects
      (if (result i32) (local.get $wide)
        (then (i16x8.bitmask (v128.or
          (v128.or (i16x8.eq (local.get $block) (i16x8.splat (i32.const 0x22)))
                   (i16x8.eq (local.get $block) (i16x8.splat (i32.const 0x5c))))
          (v128.or (i16x8.lt_u (local.get $block) (i16x8.splat (i32.const 0x20)))
                   (i16x8.eq (i16x8.shr_u (local.get $block) (i32.const 11)) (i16x8.splat (i32.const 0x1b)))))))
        (else (i8x16.bitmask (v128.or
          (v128.or (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x22)))
                   (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x5c))))
          (i8x16.lt_u (local.get $block) (i8x16.splat (i32.const 0x20))))))))
    (local.set $plain (i32.const 16))
    (if (local.get $suspects)
      (then (local.set $plain (i32.shl (i32.ctz (local.get $suspects)) (local.get $wide)))))
    (if (i32.ge_u (local.get $plain) (i32.sub (local.get $end) (local.get $at)))
      (then (return (i32.add (local.get $written) (i32.sub (local.get $end) (local.get $at))))))
    (local.set $at (i32.add (local.get $at) (local.get $plain)))
    (local.set $written (i32.add (local.get $written) (local.get $plain)))
    (br_if $next (i32.eqz (local.get $suspects)))
    ;; A whole surrogate pair stays as it is.
    (if (i32.and (i32.and (local.get $wide) (i32.ge_u (i32.sub (local.get $end) (local.get $at)) (i32.const 4)))
                 (i32.eq (i32.and (i32.load (local.get $at)) (i32.const 0xfc00_fc00)) (i32.const 0xdc00_d800)))
      (then
        (if (local.get $out)
          (then (i32.store (i32.add (local.get $out) (local.get $written)) (i32.load (local.get $at)))))
        (local.set $at (i32.add (local.get $at) (i32.const 4)))
        (local.set $written (i32.add (local.get $written) (i32.const 4)))
        (br $next)))
    (local.set $escape
      (call $escape (select (i32.load16_u (local.get $at)) (i32.load8_u (local.get $at)) (local.get $wide))))
    (local.set $block (i64x2.splat (local.get $escape)))
    (if (local.get $out)
      (then (v128.store (i32.add (local.get $out) (local.get $written))
        (select (i16x8.extend_low_i8x16_u (local.get $block)) (local.get $block) (local.get $wide)))))
    (local.set $at (i32.add (local.get $at) (i32.shl (i32.const 1) (local.get $wide))))
    (local.set $written (i32.add (local.get $written) (i32.shl
      (select (i32.const 6) (i32.const 2) (i64.gt_u (local.get $escape) (i64.const 0xffff)))
      (local.get $wide))))
    (br $next))
  unreachable)

;; A string or a key as JSON. The engine's own makes two calls for each character, which is most
;; of the cost of handing a tool a large text.
(func $replace.JS_ToQuotedStringFree (param $ctx i32) (param $value i64) (result i64)
  (local $text i64) (local $string i32) (local $wide i32) (local $bytes i32) (local $length i32)
  (local $quoted i32) (local $out i32)
  (local.set $text (call $JS_ToStringInternal (local.get $ctx) (local.get $value) (i32.const 0)))
  (call $free_value (local.get $value))
  (if (i64.eq (local.get $text) (global.get $EXCEPTION)) (then (return (local.get $text))))
  (local.set $string (i32.wrap_i64 (local.get $text)))
  (local.set $wide (i32.shr_u (i32.load (local.get $string)) (i32.const 31)))
  (local.set $bytes (call $copy_escaped (local.get $string) (i32.const 0)))
  (local.set $length (i32.add (i32.shr_u (local.get $bytes) (local.get $wide)) (i32.const 2)))
  ;; With room to write past the end, which the header then disowns.
  (local.set $quoted (call $allocated
    (call $js_alloc_string (local.get $ctx) (i32.add (local.get $length) (i32.const 16)) (local.get $wide))))
  (i32.store (local.get $quoted) (i32.or (local.get $length) (i32.shl (local.get $wide) (i32.const 31))))
  ;; A quote is stored as two bytes: one wide unit, or a narrow one and the NUL that must end it.
  (local.set $out (call $characters (local.get $quoted)))
  (i32.store16 (local.get $out) (i32.const 0x22))
  (local.set $out (i32.add (local.get $out) (i32.shl (i32.const 1) (local.get $wide))))
  (i32.store16 (i32.add (local.get $out) (call $copy_escaped (local.get $string) (local.get $out)))
    (i32.const 0x22))
  (call $free_value (local.get $text))
  (i64.or (global.get $STRING) (i64.extend_i32_u (local.get $quoted))))

;; ---- Searching: most scripts split some text and filter its lines ----

(func $original.string_indexof_char (param i32 i32 i32) (result i32) unreachable)

;; Sixteen bytes at a time. The engine's own loop takes the last few characters.
(func $replace.string_indexof_char (param $string i32) (param $code i32) (param $from i32) (result i32)
  (local $wide i32) (local $stride i32) (local $last i32) (local $text i32) (local $block v128) (local $found i32)
  (local.set $wide (i32.shr_u (i32.load (local.get $string)) (i32.const 31)))
  (local.set $stride (i32.shr_u (i32.const 16) (local.get $wide)))
  (local.set $last
    (i32.sub (i32.and (i32.load (local.get $string)) (i32.const 0x7fff_ffff)) (local.get $stride)))
  (local.set $text (call $characters (local.get $string)))
  (block $tail
    (br_if $tail (i32.shr_u (local.get $code) (i32.shl (i32.const 8) (local.get $wide))))
    (loop $next
      (br_if $tail (i32.gt_s (local.get $from) (local.get $last)))
      (local.set $block (v128.load (i32.add (local.get $text) (i32.shl (local.get $from) (local.get $wide)))))
      (local.set $found
        (if (result i32) (local.get $wide)
          (then (i16x8.bitmask (i16x8.eq (local.get $block) (i16x8.splat (local.get $code)))))
          (else (i8x16.bitmask (i8x16.eq (local.get $block) (i8x16.splat (local.get $code)))))))
      (if (local.get $found) (then (return (i32.add (local.get $from) (i32.ctz (local.get $found))))))
      (local.set $from (i32.add (local.get $from) (local.get $stride)))
      (br $next)))
  (call $original.string_indexof_char (local.get $string) (local.get $code) (local.get $from)))

(func $is_flat_string (param $value i64) (result i32)
  (i64.eq (i64.and (local.get $value) (i64.const 0xffffffff_0000_0000)) (global.get $STRING)))

;; Whether this is `text.method(needle)`, and not `startsWith`, `endsWith` or `lastIndexOf`, which
;; share the two functions below. Those compare at every position; `string_indexof` skips ahead.
(func $is_plain_search (param $this i64) (param $argc i32) (param $argv i32) (param $variant i32) (result i32)
  (i32.and (i32.and (i32.eqz (local.get $variant)) (i32.eq (local.get $argc) (i32.const 1)))
           (i32.and (call $is_flat_string (local.get $this))
                    (call $is_flat_string (i64.load (local.get $argv))))))

(func $original.js_string_includes (param i32 i64 i32 i32 i32) (result i64) unreachable)

(func $replace.js_string_includes
  (param $ctx i32) (param $this i64) (param $argc i32) (param $argv i32) (param $variant i32) (result i64)
  (if (result i64) (call $is_plain_search (local.get $this) (local.get $argc) (local.get $argv) (local.get $variant))
    (then (i64.or (global.get $FALSE) (i64.extend_i32_u (i32.ne (i32.const -1)
      (call $string_indexof (i32.wrap_i64 (local.get $this)) (i32.load (local.get $argv)) (i32.const 0))))))
    (else (call $original.js_string_includes
      (local.get $ctx) (local.get $this) (local.get $argc) (local.get $argv) (local.get $variant)))))

(func $original.js_string_indexOf (param i32 i64 i32 i32 i32) (result i64) unreachable)

(func $replace.js_string_indexOf
  (param $ctx i32) (param $this i64) (param $argc i32) (param $argv i32) (param $variant i32) (result i64)
  (if (result i64) (call $is_plain_search (local.get $this) (local.get $argc) (local.get $argv) (local.get $variant))
    (then (i64.extend_i32_u
      (call $string_indexof (i32.wrap_i64 (local.get $this)) (i32.load (local.get $argv)) (i32.const 0))))
    (else (call $original.js_string_indexOf
      (local.get $ctx) (local.get $this) (local.get $argc) (local.get $argv) (local.get $variant)))))
