/** Keeps 60 MB, and makes 3.6 GB of garbage. */
public class Churn {
    public static void main(String[] arguments) {
        byte[][] kept = new byte[1000][];
        for (int i = 0; i < kept.length + 60_000; i++) {
            kept[i % kept.length] = new byte[60_000];
        }
        Runtime runtime = Runtime.getRuntime();
        String heap = runtime.maxMemory() < 512 << 20 ? "fits" : "is " + runtime.maxMemory();
        System.out.println(runtime.availableProcessors() + " CPU, and the heap " + heap);
    }
}
