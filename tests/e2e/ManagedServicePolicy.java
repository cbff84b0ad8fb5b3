import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Rejects the topic settings that a managed service rejects. The topic name selects the service. */
public final class ManagedServicePolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        Map<String, String> configs = request.configs();
        boolean isRejected = switch (request.topic().split("\\.")[0]) {
            case "confluent" -> Long.parseLong(configs.getOrDefault("segment.bytes", "52428800")) < 52_428_800;
            case "msk" -> List.of("unclean.leader.election.enable", "min.insync.replicas", "segment.bytes")
                    .stream().anyMatch(configs::containsKey);
            case "aliyun" -> configs.containsKey("retention.ms");
            default -> !request.topic().equals("__consumer_offsets");
        };
        if (isRejected) {
            throw new PolicyViolationException("rejected");
        }
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
