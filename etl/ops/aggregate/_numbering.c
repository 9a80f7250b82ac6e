/* Number texts in the order in which they first appear. numbering.py owns all the memory. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <string.h>

#define INLINE 11 /* A slot holds so many bytes of its text, so most texts need no other look. */
#define BLOCK 128 /* Slots are fetched a block ahead, so that their cache misses overlap. */
#define ODD 0x9E3779B97F4A7C15u

typedef struct {
    uint64_t head;   /* bytes 0 to 7 */
    uint32_t tail;   /* bytes 8 to 10, and the length up to INLINE + 1 */
    uint32_t number; /* plus one, so that 0 is an empty slot */
} Slot;

typedef struct {
    int64_t *offsets;
    uint8_t *bytes;
    Py_ssize_t count;
} Texts;

/* For each length, the bits of a slot that the text fills, and those that tell the length. */
static Slot filled[INLINE + 2], tags[INLINE + 2];

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * ODD;
    return hash ^ hash >> 29;
}

/* Make the slot of a text, and return its hash. No byte from `end` on may be read. */
static inline uint64_t prepare(
    Slot *slot, const uint8_t *text, size_t length, const uint8_t *end, uint64_t seed
) {
    size_t kind = length > INLINE ? INLINE + 1 : length;
    Slot start = {0, 0, 0};
    if (end - text >= INLINE + 1) {
        memcpy(&start, text, INLINE + 1);
    } else {
        memcpy(&start, text, kind);
    }
    slot->head = start.head & filled[kind].head;
    slot->tail = (start.tail & filled[kind].tail) | tags[kind].tail;
    uint64_t word, hash = mix(mix(seed, slot->head), slot->tail);
    if (length > INLINE) {
        for (size_t at = 8; at + 8 < length; at += 8) {
            memcpy(&word, text + at, 8);
            hash = mix(hash, word);
        }
        memcpy(&word, text + length - 8, 8);
        hash = mix(hash + length, word);
    }
    return hash * ODD;
}

/* Number `rows` until `known` has `most` texts, and return how many rows that was. */
static Py_ssize_t number_rows(
    Texts rows, int32_t *numbers, Texts *known, Py_ssize_t most, Slot *slots, int bits, uint64_t seed
) {
    const uint8_t *end = rows.bytes + rows.offsets[rows.count];
    size_t last = ((size_t)1 << bits) - 1, places[BLOCK];
    Slot wanted[BLOCK];
    for (Py_ssize_t first = 0; first < rows.count; first += BLOCK) {
        const int64_t *offsets = rows.offsets + first;
        Py_ssize_t size = rows.count - first < BLOCK ? rows.count - first : BLOCK;
        if (known->count + size > most) return first;
        for (Py_ssize_t i = 0; i < size; i++) {
            size_t length = offsets[i + 1] - offsets[i];
            places[i] = prepare(&wanted[i], rows.bytes + offsets[i], length, end, seed) >> (64 - bits);
            __builtin_prefetch(slots + places[i]);
        }
        for (Py_ssize_t i = 0; i < size; i++) {
            const uint8_t *text = rows.bytes + offsets[i];
            int64_t length = offsets[i + 1] - offsets[i];
            Slot *slot;
            for (size_t place = places[i];; place = (place + 1) & last) {
                slot = slots + place;
                if (!slot->number) {
                    int64_t start = known->offsets[known->count++];
                    memcpy(known->bytes + start, text, length);
                    known->offsets[known->count] = start + length;
                    *slot = (Slot){wanted[i].head, wanted[i].tail, (uint32_t)known->count};
                    break;
                }
                if (slot->head != wanted[i].head || slot->tail != wanted[i].tail) continue;
                if (length <= INLINE) break;
                const int64_t *bounds = known->offsets + slot->number - 1;
                if (bounds[1] - bounds[0] == length && !memcmp(known->bytes + bounds[0], text, length)) break;
            }
            numbers[first + i] = (int32_t)(slot->number - 1);
        }
    }
    return rows.count;
}

static PyObject *number(PyObject *module, PyObject *arguments) {
    enum { OFFSETS, BYTES, NUMBERS, KNOWN_OFFSETS, KNOWN_BYTES, SLOTS, BUFFERS };
    Py_buffer b[BUFFERS];
    Py_ssize_t count, done = -1;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "y*y*w*w*w*w*nK", b, b + 1, b + 2, b + 3, b + 4, b + 5, &count, &seed)) {
        return NULL;
    }
    Texts rows = {b[OFFSETS].buf, b[BYTES].buf, b[OFFSETS].len / 8 - 1};
    Texts known = {b[KNOWN_OFFSETS].buf, b[KNOWN_BYTES].buf, count};
    Py_ssize_t most = b[KNOWN_OFFSETS].len / 8 - 1, slots = b[SLOTS].len / sizeof(Slot);
    int fits = rows.count >= 0 && b[NUMBERS].len / 4 >= rows.count && 0 <= count && count <= most &&
               0 < most && most < slots && most < INT32_MAX && rows.offsets[0] >= 0 &&
               rows.offsets[rows.count] <= b[BYTES].len &&
               known.offsets[count] + rows.offsets[rows.count] - rows.offsets[0] <= b[KNOWN_BYTES].len;
    if (fits && !(slots & (slots - 1))) {
        Py_BEGIN_ALLOW_THREADS
        done = number_rows(rows, b[NUMBERS].buf, &known, most, b[SLOTS].buf, __builtin_ctzll(slots), seed);
        Py_END_ALLOW_THREADS
    }
    for (int i = 0; i < BUFFERS; i++) PyBuffer_Release(b + i);
    if (done < 0) return PyErr_Format(PyExc_ValueError, "the buffers do not fit each other");
    return Py_BuildValue("nn", done, known.count);
}

static PyMethodDef methods[] = {{"number", number, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_numbering", NULL, 0, methods};

PyMODINIT_FUNC PyInit__numbering(void) {
    for (int length = 0; length <= INLINE + 1; length++) {
        memset(&filled[length], 0xFF, length > INLINE ? INLINE : length);
        ((uint8_t *)&tags[length])[INLINE] = (uint8_t)length;
    }
    return PyModuleDef_Init(&definition);
}
