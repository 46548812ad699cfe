import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;

/** Prints what a URL holds. Java reads no proxy from the environment, so this does. */
public class Fetch {
    public static void main(String[] arguments) throws Exception {
        Proxy proxy = Proxy.NO_PROXY;
        if (System.getenv("HTTPS_PROXY") != null) {
            URI address = URI.create(System.getenv("HTTPS_PROXY"));
            proxy = new Proxy(Proxy.Type.HTTP, new InetSocketAddress(address.getHost(), address.getPort()));
        }
        URI.create(arguments[0]).toURL().openConnection(proxy).getInputStream().transferTo(System.out);
    }
}
