package io.tensorferry.actors.internal.host;

import static io.tensorferry.actors.internal.host.Findings.object;

import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The doctor's look at the host's name, its confinement and its shared memory. */
public final class HostCheck {
  private static final String FILTER_MODE = "2";

  private final HostFiles files;
  private final String kernelName;
  private final TimedCall<InetAddress[]> lookUp;

  public interface Resolver {
    /** {@code name} is empty where only the JDK knows it. */
    InetAddress[] resolve(String name) throws UnknownHostException, InterruptedException;
  }

  /** Starts the look-up, so that the other checks need not wait for it. */
  public HostCheck(HostFiles files, Resolver resolver, Duration patience) {
    this.files = files;
    String name = files.text("proc/sys/kernel/hostname");
    kernelName = name;
    lookUp = TimedCall.start(() -> resolver.resolve(name), patience);
  }

  public static InetAddress[] resolve(String name) throws UnknownHostException {
    return InetAddress.getAllByName(
        name.isEmpty() ? InetAddress.getLocalHost().getHostName() : name);
  }

  public static boolean filtersSystemCalls(HostFiles files) {
    return files.field("proc/self/status", "Seccomp:").equals(FILTER_MODE);
  }

  public void report(Findings findings) throws InterruptedException {
    List<InetAddress> found = addresses(findings);
    // An address that was looked up knows its name, so this asks no resolver.
    String name =
        kernelName.isEmpty() && !found.isEmpty() ? found.get(0).getHostName() : kernelName;
    List<String> addresses = found.stream().map(InetAddress::getHostAddress).toList();
    if (!found.isEmpty() && found.get(0).isLoopbackAddress()) {
      findings.problem(
          "host-name-loopback",
          "host name",
          name
              + " resolves to "
              + addresses.get(0)
              + ", so other hosts cannot reach what listens on that name",
          "listen on 0.0.0.0 or on a NIC's address, or give the name that address in /etc/hosts");
    }
    boolean container =
        files.exists(".dockerenv")
            || files.exists("run/.containerenv")
            || System.getenv("KUBERNETES_SERVICE_HOST") != null;
    boolean seccomp = filtersSystemCalls(files);
    findings.fact(
        "host",
        object("name", name, "addresses", addresses, "container", container, "seccomp", seccomp));
    findings.line(
        "Host: "
            + name
            + (addresses.isEmpty() ? "" : " (" + String.join(", ", addresses) + ")")
            + (container ? ", in a container" : "")
            + (seccomp ? ", under a system-call filter" : ""));
    reportSharedMemory(findings);
  }

  private List<InetAddress> addresses(Findings findings) throws InterruptedException {
    try {
      return List.of(lookUp.await());
    } catch (TimedCall.Failed e) {
      if (e.timedOut) {
        findings.problem(
            "resolver-slow",
            "host name",
            "the resolver gave " + e.reason() + ", so dialling by name may time out",
            "correct /etc/resolv.conf, put the names in /etc/hosts, or dial addresses");
      } else {
        findings.problem(
            "host-name-unknown",
            "host name",
            "it does not resolve (" + e.reason() + "), so nothing can listen on that name",
            "listen on 0.0.0.0 or on a NIC's address, or add the name to /etc/hosts");
      }
      return List.of();
    }
  }

  private void reportSharedMemory(Findings findings) {
    String namespace = networkNamespace();
    Long devShm = files.exists("dev/shm") ? files.path("dev/shm").toFile().getTotalSpace() : null;
    findings.fact("shared_memory", object("network_namespace", namespace, "dev_shm_bytes", devShm));
    findings.line(
        "Shared memory: "
            + (namespace == null
                ? "needs Linux with /proc"
                : "reaches processes in the network namespace " + namespace)
            + (devShm == null ? "" : "; /dev/shm (" + Findings.size(devShm) + ") is not used"));
  }

  private @Nullable String networkNamespace() {
    try {
      return Files.readSymbolicLink(files.path("proc/self/ns/net")).toString();
    } catch (IOException | UnsupportedOperationException absent) {
      return null;
    }
  }
}
