// Sorts and counts words in threads, and catches null pointers, which the JVM takes as faults.
// The argument is the number of words.
import java.util.Arrays;
import java.util.HashMap;
import java.util.stream.IntStream;

class Sorter {
	static int lengthOf(String word) {
		try {
			return word.length();
		} catch (NullPointerException absent) {
			return 0;
		}
	}

	static int tally(int count) {
		String[] words = new String[count];
		HashMap<String, Integer> seen = new HashMap<>();
		int letters = 0;

		for (int i = 0; i < count; i++) {
			words[i] = Long.toString(i * 7919L % 100003, 36);
			seen.merge(words[i], 1, Integer::sum);
			letters += lengthOf(i % 5000 == 4999 ? null : words[i]);
		}
		Arrays.sort(words);
		return seen.size() + letters + words[count / 2].length();
	}

	public static void main(String[] arguments) {
		int count = Integer.parseInt(arguments[0]);

		System.out.println(IntStream.range(0, 4).parallel().map(i -> tally(count)).sum());
	}
}
