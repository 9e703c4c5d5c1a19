package io.tensorferry.actors.internal.security;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.security.cert.CertificateParsingException;
import java.security.cert.X509Certificate;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import javax.naming.InvalidNameException;
import javax.naming.ldap.LdapName;

/** The names that a certificate vouches for. */
public final class CertificateNames {
  /** RFC 5280's tags for a DNS name, a URI and an IP address. */
  private static final Set<Integer> TAGS = Set.of(2, 6, 7);

  private CertificateNames() {}

  /** Its alternative names or, with none, its common name. */
  public static List<String> of(X509Certificate certificate) {
    try {
      Collection<List<?>> alternatives = certificate.getSubjectAlternativeNames();
      if (alternatives != null) {
        return alternatives.stream()
            .filter(entry -> TAGS.contains(entry.get(0)))
            .map(entry -> String.valueOf(entry.get(1)))
            .toList();
      }
      return new LdapName(certificate.getSubjectX500Principal().getName())
          .getRdns().stream()
              .filter(part -> part.getType().equalsIgnoreCase("CN"))
              .map(part -> String.valueOf(part.getValue()))
              .toList();
    } catch (CertificateParsingException | InvalidNameException malformed) {
      return List.of();
    }
  }

  static boolean hasAny(X509Certificate certificate, List<String> wanted) {
    List<String> own = of(certificate).stream().map(CertificateNames::comparable).toList();
    return wanted.stream().map(CertificateNames::comparable).anyMatch(own::contains);
  }

  /** Case counts in a URI, and not in an ASCII host name. An IPv6 address has many spellings. */
  private static String comparable(String name) {
    if (name.matches("\\p{XDigit}*:\\p{XDigit}*:[\\p{XDigit}:.]*")) {
      try {
        // In brackets it is only parsed, and never looked up.
        return InetAddress.getByName("[" + name + "]").getHostAddress();
      } catch (UnknownHostException noAddress) {
        return name;
      }
    }
    return name.matches("[\\w.*:-]+") ? name.toLowerCase(Locale.ROOT) : name;
  }
}
