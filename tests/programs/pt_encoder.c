/* Writes the Intel PT packets that its arguments name, each as NAME=NUMBER, with libipt. */
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct pt_packet packet_for(const char *word)
{
	static const struct {
		const char *name;
		enum pt_packet_type type;
	} types[] = { { "psb=", ppt_psb },     { "psbend=", ppt_psbend }, { "mode=", ppt_mode },
		      { "tsc=", ppt_tsc },     { "tnt=", ppt_tnt_8 },	  { "tip=", ppt_tip },
		      { "on=", ppt_tip_pge },  { "off=", ppt_tip_pgd },	  { "fup=", ppt_fup },
		      { "overflow=", ppt_ovf } };
	uint64_t number = strtoull(word + strcspn(word, "=") + 1, NULL, 0);
	struct pt_packet packet = { .type = ppt_invalid };

	for (size_t i = 0; i < sizeof(types) / sizeof(*types); i++)
		if (!strncmp(word, types[i].name, strlen(types[i].name)))
			packet.type = types[i].type;
	if (packet.type == ppt_mode)
		packet.payload.mode = (struct pt_packet_mode){ pt_mol_exec, .bits.exec.csl = 1 };
	else if (packet.type == ppt_tsc)
		packet.payload.tsc.tsc = number;
	else if (packet.type == ppt_tnt_8)
		packet.payload.tnt = (struct pt_packet_tnt){ 1, number };
	else
		packet.payload.ip =
			(struct pt_packet_ip){ number ? pt_ipc_sext_48 : pt_ipc_suppressed,
					       number };
	return packet;
}

int main(int argc, char **argv)
{
	static uint8_t bytes[4096];
	struct pt_config config = { .size = sizeof(config),
				    .begin = bytes,
				    .end = bytes + sizeof(bytes) };
	struct pt_encoder *encoder = pt_alloc_encoder(&config);
	uint64_t size = 0;

	for (int i = 1; i < argc; i++) {
		struct pt_packet packet = packet_for(argv[i]);

		if (pt_enc_next(encoder, &packet) < 0)
			return 1;
	}
	pt_enc_get_offset(encoder, &size);
	return fwrite(bytes, 1, size, stdout) != size;
}
