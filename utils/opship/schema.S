/* The tables for ClickHouse, as a string. */
	.section .rodata
	.globl clickhouse_schema
clickhouse_schema:
	.incbin "utils/fleet/opsight.sql"
	.byte 0

	.section .note.GNU-stack, "", %progbits
