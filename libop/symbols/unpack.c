#include "libop/symbols/unpack.h"

#include <errno.h>
#include <lzma.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>

#include "libop/base/cleanup.h"
#include "libop/base/memory.h"

/* glibc 2.36 does not know ELFCOMPRESS_ZSTD. */
enum { COMPRESS_ZSTD = 2, XZ_MEMORY = 128 << 20 };

static size_t largest_unpacked(size_t packed)
{
	return MIN((UINT64_C(64) << 20) + UINT64_C(64) * packed, UINT32_MAX);
}

const struct op_section *op_debug_section(const struct op_object *object, const char *name,
					  const char *suffix)
{
	char full[64];

	snprintf(full, sizeof(full), ".debug_%s%s", name, suffix);

	const struct op_section *section = op_object_section(object, full);

	snprintf(full, sizeof(full), ".zdebug_%s%s", name, suffix);
	return section ? section : op_object_section(object, full);
}

static bool unpack(uint32_t method, struct op_cursor packed, void *plain, size_t size)
{
	uLongf got = size;

	if (method == COMPRESS_ZSTD)
		return ZSTD_decompress(plain, size, packed.next, packed.left) == size;
	return method == ELFCOMPRESS_ZLIB &&
	       uncompress(plain, &got, packed.next, packed.left) == Z_OK && got == size;
}

int op_unpack_section(struct op_object *object, const struct op_section *section,
		      struct op_cursor *ret)
{
	struct op_cursor packed = op_object_content(object, section);
	size_t word = op_object_word_size(object);
	uint32_t method = ELFCOMPRESS_ZLIB;
	uint64_t size;

	*ret = (struct op_cursor){ 0 };
	if (!section || !packed.left)
		return 0;
	if (section->flags & SHF_COMPRESSED) {
		method = (uint32_t)op_field(&packed, word);
		size = op_field(&packed, word);
		op_field(&packed, word);
	} else if (section->name[1] == 'z' && packed.left > 4 && !memcmp(packed.next, "ZLIB", 4)) {
		op_cursor_u32(&packed);
		size = __builtin_bswap64(op_cursor_u64(&packed));
	} else {
		const uint8_t *last = packed.next + packed.left - 1;

		if (memchr(last, 0, (size_t)(object->bytes.next + object->bytes.left - last)))
			*ret = packed;
		return 0;
	}
	if (!size || !packed.left || size > largest_unpacked(packed.left))
		return 0;

	OP_AUTO(op_freep) char *plain = op_scratch_alloc(size + 1, 1);

	if (!plain || !op_array_reserve(&object->blocks, 1))
		return -ENOMEM;
	if (unpack(method, packed, plain, size)) {
		plain[size] = '\0';
		*ret = op_cursor_over(plain, size);
		object->blocks.items[object->blocks.count++] = OP_TAKE(plain);
	}
	return 0;
}

int op_unpack_mini_debug(struct op_object *object, struct op_object *ret)
{
	struct op_cursor packed =
		op_object_content(object, op_object_section(object, ".gnu_debugdata"));
	OP_AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	OP_AUTO(op_freep) uint8_t *plain = NULL;
	lzma_ret status = LZMA_OK;

	if (!packed.left)
		return 0;
	if (lzma_stream_decoder(&stream, XZ_MEMORY, 0) != LZMA_OK)
		return -ENOMEM;
	stream.next_in = packed.next;
	stream.avail_in = packed.left;
	while (status == LZMA_OK && stream.total_out < largest_unpacked(packed.left)) {
		size_t more = MAX(stream.total_out / 2, 64 << 10);
		uint8_t *grown = realloc(plain, stream.total_out + more);

		if (!grown)
			return -ENOMEM;
		plain = grown;
		stream.next_out = plain + stream.total_out;
		stream.avail_out = more;
		status = lzma_code(&stream, LZMA_FINISH);
	}
	if (status != LZMA_STREAM_END)
		return 0;
	if (!op_array_push(&object->blocks, plain))
		return -ENOMEM;

	int err = op_object_open(ret, op_cursor_over(OP_TAKE(plain), stream.total_out));

	return err == -ENOMEM ? err : 0;
}
