import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Spends 600 ms in heavyWork and 200 ms in lightWork, says "ready", and waits for its input. */
public class Hot {
	static int state = 1;

	static void heavyWork() {
		for (int i = 0; i < 1000000; i++)
			state = state * 31 + (state >>> 7);
	}

	static void lightWork() {
		for (int i = 0; i < 1000000; i++)
			state = state * 37 + (state >>> 9);
	}

	public static void main(String[] arguments) throws IOException {
		ThreadMXBean clock = ManagementFactory.getThreadMXBean();
		long start = clock.getCurrentThreadCpuTime();

		while (clock.getCurrentThreadCpuTime() - start < 600000000)
			heavyWork();
		while (clock.getCurrentThreadCpuTime() - start < 800000000)
			lightWork();
		System.out.println("ready");
		System.in.read();
	}
}
