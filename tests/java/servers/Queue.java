import javax.jms.Connection;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;

/** A JMS broker at the given URL, whose queue "lines" holds the other arguments. */
public final class Queue {
  private Queue() {}

  public static void main(String[] arguments) throws Exception {
    BrokerService broker = new BrokerService();
    broker.setPersistent(false);
    broker.setUseJmx(false);
    broker.addConnector(arguments[0]);
    broker.start();
    Connection connection = new ActiveMQConnectionFactory(arguments[0]).createConnection();
    Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    MessageProducer producer = session.createProducer(session.createQueue("lines"));
    for (int i = 1; i < arguments.length; i++) {
      producer.send(session.createTextMessage(arguments[i]));
    }
    System.err.println("the queue is ready");
    broker.waitUntilStopped();
  }
}
