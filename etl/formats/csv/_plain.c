/* Find the fields of plain CSV, and read its columns. plain.py owns all the memory.
 *
 * Nothing here reports a fault in the data. Whatever is not plain is declined, and left to the
 * general reader. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <float.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || FLT_EVAL_METHOD != 0 || defined __FAST_MATH__
#error "This needs little-endian words, and division that rounds once."
#endif

#define EACH(byte) (0x0101010101010101u * (byte))
#define DECLINED -1
#define INLINE static inline __attribute__((always_inline))

enum { TEXT, INTEGER, FLOAT, DECIMAL, DATE };
static const int VALUE_SIZE[] = {4, 8, 8, 16, 4};
static int64_t TENS[19];

/* Set bit i where byte i of 64 is `byte`. */
#ifdef __SSE2__
#include <emmintrin.h>
INLINE uint64_t where(const uint8_t *bytes, uint8_t byte) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 16) {
        __m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(bytes + i)), _mm_set1_epi8(byte));
        bits |= (uint64_t)_mm_movemask_epi8(same) << i;
    }
    return bits;
}
#else
INLINE uint64_t where(const uint8_t *bytes, uint8_t byte) {
    uint64_t words[8], bits = 0;
    for (int i = 0; i < 64; i++) ((uint8_t *)words)[i] = bytes[i] == byte;
    for (int i = 0; i < 8; i++) bits |= (words[i] * 0x0102040810204080u) >> 56 << 8 * i;
    return bits;
}
#endif

typedef struct {
    Py_ssize_t whole, fields, lines;
} Found;

/* Note where each field ends, and find the end of the last whole record. Decline a quote in the
 * middle of a field, and a CR that no LF follows. */
static Found find(const uint8_t *data, Py_ssize_t size, int delimiter, int quote, int32_t *ends) {
    Found found = {0, 0, 0};
    uint64_t was_quoted = 0, was_break = 1, was_closing = 0, was_return = 0;
    uint8_t last[64] = {0};
    for (Py_ssize_t at = 0; at < size; at += 64) {
        const uint8_t *bytes = data + at;
        uint64_t real = ~(uint64_t)0;
        if (size - at < 64) {
            bytes = memcpy(last, bytes, size - at);
            real >>= 64 - (size - at);
        }
        uint64_t quotes = quote < 0 ? 0 : where(bytes, quote) & real, quoted = quotes;
        for (int shift = 1; shift < 64; shift *= 2) quoted ^= quoted << shift;
        quoted ^= was_quoted;
        uint64_t feeds = where(bytes, '\n') & ~quoted, returns = where(bytes, '\r') & ~quoted;
        uint64_t stops = (where(bytes, delimiter) & ~quoted & real) | feeds;
        uint64_t breaks = stops | returns | quotes, closing = quotes & ~quoted;
        uint64_t odd = (quotes & quoted & ~(breaks << 1 | was_break)) |
                       ((closing << 1 | was_closing) & ~breaks) | ((returns << 1 | was_return) & ~feeds);
        if (odd & real) return (Found){DECLINED, 0, 0};
        was_quoted = -(quoted >> 63), was_break = breaks >> 63;
        was_closing = closing >> 63, was_return = returns >> 63;
        found.whole = feeds ? at + 64 - __builtin_clzll(feeds) : found.whole;
        found.lines += __builtin_popcountll(feeds);
        /* Twelve at a time, wanted or not: a loop that ends with the bits is mispredicted. */
        int32_t *next = ends + found.fields;
        found.fields += __builtin_popcountll(stops);
        do {
            for (int i = 0; i < 12; i++, stops &= stops - 1) *next++ = at + __builtin_ctzll(stops | 1ull << 63);
        } while (stops);
    }
    return found;
}

typedef struct {
    const uint8_t *data, *end;
    const int32_t *before; /* the byte before the field of row 0; the field's end comes next */
    Py_ssize_t rows, width;
    int quote, mark, precision, scale;
    uint8_t *valid, *values, *text, *text_end;
} Column;

typedef struct {
    uint64_t value;
    Py_ssize_t whole, places; /* digits before and after the mark; `whole` is 0 if there is no number */
} Digits;

/* Set the top bit of the first byte that is over 9, and perhaps of later ones. */
INLINE uint64_t not_digits(uint64_t word) { return (word | (word + EACH(0x80 - 10))) & EACH(0x80); }

/* Read up to eight bytes as one word, which spares a branch for each. */
INLINE Digits few_digits(const uint8_t *at, int size, int mark) {
    uint64_t word;
    memcpy(&word, at, 8);
    word = (word ^ EACH('0')) << 8 * (8 - size);
    int places = 0, marked = mark && not_digits(word);
    if (marked) {
        int bit = __builtin_ctzll(not_digits(word)) - 7;
        uint64_t before = ((uint64_t)1 << bit) - 1;
        if ((uint8_t)(word >> bit) != (mark ^ '0') || !(places = 7 - bit / 8)) return (Digits){0, 0, 0};
        word = (word & before) << 8 | (word & ~before << 8);
    }
    if (not_digits(word)) return (Digits){0, 0, 0};
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFu;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFu;
    return (Digits){(uint32_t)(word * 10000 + (word >> 32)), size - places - marked, places};
}

INLINE Digits any_digits(const uint8_t *at, Py_ssize_t size, int mark) {
    Digits digits = {0, size, 0};
    for (Py_ssize_t i = 0; i < size; i++) {
        if ((uint8_t)(at[i] - '0') <= 9) digits.value = digits.value * 10 + (at[i] - '0');
        else if (mark && at[i] == mark && !digits.places && i < size - 1) digits.whole = i, digits.places = size - 1 - i;
        else return (Digits){0, 0, 0};
    }
    return digits;
}

/* Read 0, 12 or -12.5, but not 012, +12, 12., .5 or 1e5. */
INLINE int number(const Column *c, int kind, const uint8_t *at, const uint8_t *stop, uint8_t *out) {
    int negative = *at == '-', mark = kind == INTEGER ? 0 : c->mark;
    if ((at += negative) >= stop) return 0;
    Digits digits = stop - at <= 8 && c->end - at >= 8 ? few_digits(at, stop - at, mark) : any_digits(at, stop - at, mark);
    uint64_t value = digits.value;
    Py_ssize_t whole = digits.whole, places = digits.places;
    if ((whole == 0) | ((*at == '0') & (whole > 1))) return 0;
    if (kind == FLOAT) {
        if (whole + places > DBL_DIG) return 0;
        /* Both are exact as doubles, so the quotient is the nearest one. */
        double real = (double)(int64_t)value / (double)TENS[places] * (1 - 2 * negative);
        memcpy(out, &real, 8);
        return 1;
    }
    if (whole + c->scale > 18 || places > c->scale || (negative & !value)) return 0;
    if (kind == DECIMAL && (value *= TENS[c->scale - places]) >= (uint64_t)TENS[c->precision]) return 0;
    int64_t halves[2] = {(int64_t)value * (1 - 2 * negative), -negative};
    memcpy(out, halves, VALUE_SIZE[kind]);
    return 1;
}

/* Read YYYY-MM-DD as days since 1970. */
INLINE int date(const uint8_t *at, const uint8_t *stop, uint8_t *out) {
    static const int16_t BEFORE[2][13] = {
        {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365},
        {0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335, 366},
    };
    if (stop - at != 10 || at[4] != '-' || at[7] != '-') return 0;
    uint32_t front;
    uint16_t middle, back;
    memcpy(&front, at, 4), memcpy(&middle, at + 5, 2), memcpy(&back, at + 8, 2);
    uint64_t word = (front | (uint64_t)middle << 32 | (uint64_t)back << 48) ^ EACH('0');
    if (not_digits(word)) return 0;
    word = word * 10 + (word >> 8);
    uint32_t century = word & 0xFF, rest = word >> 16 & 0xFF, past = century * 100 + rest - 1;
    uint32_t month = (word >> 32 & 0xFF) - 1, day = (word >> 48 & 0xFF) - 1;
    const int16_t *before = BEFORE[(rest ? rest : century) % 4 == 0];
    if (past > 9998 || month > 11 || day >= (uint32_t)(before[month + 1] - before[month])) return 0;
    int32_t days = (int32_t)(past * 365 + past / 4 - past / 100 + past / 400 + before[month] + day) - 719162;
    memcpy(out, &days, 4);
    return 1;
}

/* Copy a field, and undouble its quotes. Return the end of the copy, or NULL if it has no room. */
INLINE uint8_t *text(const Column *c, const uint8_t *at, const uint8_t *stop, int quoted, uint8_t *out) {
    if (c->text_end - out < stop - at + 32) return NULL;
    for (const uint8_t *quote; quoted && at < stop && (quote = memchr(at, c->quote, stop - at)); at = quote + 2) {
        out = (uint8_t *)memcpy(out, at, quote + 1 - at) + (quote + 1 - at);
    }
    if (stop - at <= 32 && c->end - at >= 32) memcpy(out, at, 32);
    else memcpy(out, at, stop - at);
    return out + (stop - at);
}

/* Fill a column's buffers, and return how many values are NULL: those that are empty and bare. */
INLINE Py_ssize_t fill(Column c, int kind) {
    Py_ssize_t nulls = 0;
    uint8_t *out = c.text;
    memset(c.valid, 0xFF, (c.rows + 7) / 8);
    memset(c.values, 0, VALUE_SIZE[kind]);
    for (Py_ssize_t row = 0; row < c.rows; row++, c.before += c.width) {
        const uint8_t *at = c.data + (c.before[0] + 1), *stop = c.data + c.before[1];
        uint8_t *value = c.values + VALUE_SIZE[kind] * (row + (kind == TEXT));
        if (at < stop && stop[-1] == '\r') stop--;
        if (at == stop) {
            c.valid[row / 8] &= ~(1 << row % 8), nulls++;
            memset(value, 0, VALUE_SIZE[kind]);
        } else {
            int quoted = *at == c.quote;
            at += quoted, stop -= quoted;
            int done = kind == TEXT   ? (out = text(&c, at, stop, quoted, out)) != NULL
                       : kind == DATE ? date(at, stop, value)
                                      : number(&c, kind, at, stop, value);
            if (!done) return DECLINED;
        }
        if (kind == TEXT) *(int32_t *)value = (int32_t)(out - c.text);
    }
    return nulls;
}

static PyObject *misfit(void) { return PyErr_Format(PyExc_ValueError, "the arguments do not fit each other"); }

static PyObject *find_fields(PyObject *module, PyObject *arguments) {
    Py_buffer data, ends;
    int delimiter, quote;
    Found found;
    if (!PyArg_ParseTuple(arguments, "y*iiw*", &data, &delimiter, &quote, &ends)) return NULL;
    int fits = data.len < INT32_MAX - 64 && ends.len / 4 >= data.len + 12;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        found = find(data.buf, data.len, delimiter, quote, ends.buf);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&data), PyBuffer_Release(&ends);
    return fits ? Py_BuildValue("nnn", found.whole, found.fields, found.lines) : misfit();
}

/* `bounds` must be -1, and then what `find_fields` noted for the same data and quote. */
static PyObject *read_column(PyObject *module, PyObject *arguments) {
    enum { DATA, BOUNDS, VALID, VALUES, BYTES, BUFFERS };
    Py_buffer b[BUFFERS];
    Column c;
    Py_ssize_t place, nulls = 0;
    int kind;
    if (!PyArg_ParseTuple(arguments, "y*y*w*w*w*nni(iiii)", b, b + 1, b + 2, b + 3, b + 4, &c.width, &place,
                          &c.quote, &kind, &c.mark, &c.precision, &c.scale)) {
        return NULL;
    }
    c.data = b[DATA].buf, c.end = c.data + b[DATA].len;
    c.valid = b[VALID].buf, c.values = b[VALUES].buf, c.text = b[BYTES].buf, c.text_end = c.text + b[BYTES].len;
    c.rows = c.width > 0 ? (b[BOUNDS].len / 4 - 1) / c.width : 0;
    int fits = 0 <= place && place < c.width && TEXT <= kind && kind <= DATE && 0 <= c.scale &&
               0 < c.precision && c.precision <= 18 && 0 < c.rows && b[VALID].len * 8 >= c.rows &&
               b[VALUES].len >= VALUE_SIZE[kind] * (c.rows + (kind == TEXT));
    if (fits) {
        c.before = (const int32_t *)b[BOUNDS].buf + place;
        Py_BEGIN_ALLOW_THREADS
        /* A constant kind gives each its own loop. */
        nulls = kind == TEXT ? fill(c, TEXT) : kind == INTEGER ? fill(c, INTEGER) : kind == FLOAT ? fill(c, FLOAT)
              : kind == DECIMAL ? fill(c, DECIMAL) : fill(c, DATE);
        Py_END_ALLOW_THREADS
    }
    for (int i = 0; i < BUFFERS; i++) PyBuffer_Release(b + i);
    return fits ? PyLong_FromSsize_t(nulls) : misfit();
}

static PyMethodDef methods[] = {
    {"find_fields", find_fields, METH_VARARGS, NULL},
    {"read_column", read_column, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_plain", NULL, 0, methods};

PyMODINIT_FUNC PyInit__plain(void) {
    TENS[0] = 1;
    for (int i = 1; i <= 18; i++) TENS[i] = TENS[i - 1] * 10;
    return PyModuleDef_Init(&definition);
}
