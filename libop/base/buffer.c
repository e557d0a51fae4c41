#include "libop/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/array.h"

void op_buffer_free(struct op_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct op_buffer){ 0 };
}

void *op_buffer_extend(struct op_buffer *buffer, size_t size)
{
	/* One byte is always spare, for the NUL of op_buffer_text(). */
	size_t wanted = buffer->size + size + 1;

	if (wanted > buffer->capacity &&
	    !op_array_grow(&buffer->data, &buffer->capacity, wanted, 1))
		buffer->failed = true;
	if (buffer->failed)
		return NULL;
	buffer->size += size;
	return buffer->data + buffer->size - size;
}

void op_buffer_add(struct op_buffer *buffer, const void *data, size_t size)
{
	void *room = op_buffer_extend(buffer, size);

	if (room && size)
		memcpy(room, data, size);
}

void op_buffer_add_string(struct op_buffer *buffer, const char *text)
{
	op_buffer_add(buffer, text, strlen(text) + 1);
}

void op_buffer_printf(struct op_buffer *buffer, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		buffer->failed = true;
		return;
	}
	op_buffer_add(buffer, text, (size_t)length);
	free(text);
}

const char *op_buffer_text(struct op_buffer *buffer)
{
	if (buffer->failed || !buffer->data)
		return "";
	buffer->data[buffer->size] = '\0';
	return buffer->data;
}
