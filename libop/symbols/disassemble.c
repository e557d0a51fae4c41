#include "libop/symbols/disassemble.h"

#include <dis-asm.h>
#include <elf.h>
#include <stdarg.h>

#include "libop/base/cleanup.h"

static const struct architecture {
	unsigned machine;
	bool is_64_bit;
	enum bfd_architecture family;
	unsigned long variant;
	const char *format;
} architectures[] = {
	{ EM_X86_64, true, bfd_arch_i386, bfd_mach_x86_64, "elf64-x86-64" },
	{ EM_X86_64, false, bfd_arch_i386, bfd_mach_x64_32, "elf32-x86-64" },
	{ EM_386, false, bfd_arch_i386, bfd_mach_i386_i386, "elf32-i386" },
	{ EM_AARCH64, true, bfd_arch_aarch64, bfd_mach_aarch64, "elf64-littleaarch64" },
};

struct op_disassembler {
	const struct architecture *architecture;
	struct op_disassembler_options options;
	disassembler_ftype decode;
	struct disassemble_info info;
	/* Where the instruction at hand goes. */
	struct op_buffer *text;
};

OP_PRINTF(2, 0)
static int add_formatted(struct op_disassembler *disassembler, const char *format, va_list values)
{
	char piece[256];
	int length = vsnprintf(piece, sizeof(piece), format, values);

	if (length > 0)
		op_buffer_add(disassembler->text, piece, strlen(piece));
	return length;
}

OP_PRINTF(2, 3) static int add_plain(void *disassembler, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	int length = add_formatted(disassembler, format, values);
	va_end(values);
	return length;
}

OP_PRINTF(3, 4)
static int add_styled(void *disassembler, enum disassembler_style style, const char *format, ...)
{
	va_list values;

	(void)style;
	va_start(values, format);
	int length = add_formatted(disassembler, format, values);
	va_end(values);
	return length;
}

static void add_address(bfd_vma address, struct disassemble_info *info)
{
	struct op_disassembler *disassembler = info->stream;

	disassembler->options.add_address(disassembler->options.context, address,
					  disassembler->text);
}

int op_disassembler_open(const struct op_code_bytes *code,
			 const struct op_disassembler_options *options,
			 struct op_disassembler **ret)
{
	const struct architecture *known = NULL;

	for (size_t i = 0; i < OP_COUNT_OF(architectures); i++)
		if (architectures[i].machine == code->machine &&
		    architectures[i].is_64_bit == code->is_64_bit)
			known = &architectures[i];

	disassembler_ftype decode =
		known ? disassembler(known->family, false, known->variant, NULL) : NULL;

	if (!decode)
		return -ENOTSUP;

	struct op_disassembler *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->architecture = known;
	made->options = *options;
	made->decode = decode;
	init_disassemble_info(&made->info, made, add_plain, add_styled);
	made->info.flavour = bfd_target_elf_flavour;
	made->info.arch = known->family;
	made->info.mach = known->variant;
	made->info.endian = made->info.endian_code = BFD_ENDIAN_LITTLE;
	made->info.disassembler_options = options->dialect;
	made->info.print_address_func = add_address;
	made->info.buffer = (bfd_byte *)code->bytes;
	made->info.buffer_vma = code->address;
	made->info.buffer_length = code->size;
	disassemble_init_for_target(&made->info);
	*ret = made;
	return 0;
}

void op_disassembler_close(struct op_disassembler *disassembler)
{
	if (disassembler)
		disassemble_free_target(&disassembler->info);
	free(disassembler);
}

const char *op_disassembler_format(const struct op_disassembler *disassembler)
{
	return disassembler->architecture->format;
}

size_t op_disassemble(struct op_disassembler *disassembler, size_t at, struct op_buffer *text)
{
	struct disassemble_info *info = &disassembler->info;
	size_t start = text->size;

	disassembler->text = text;

	int size = disassembler->decode(info->buffer_vma + at, info);

	if (size > 0 && (size_t)size <= info->buffer_length - at)
		return (size_t)size;
	text->size = start;
	op_buffer_printf(text, ".byte 0x%x", info->buffer[at]);
	return 1;
}
