/* A library whose function NAME calls back from a frame of ROOM bytes. */
#include "work.h"

#ifndef NAME
#define NAME pass
#define ROOM 8
#endif

VISIBLE void NAME(void (*next)(void))
{
	char room[ROOM];

	ESCAPE(room);
	next();
	ESCAPE(room);
}
